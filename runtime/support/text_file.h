#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace fh::io {

/// Files and stdin share this limit, so that an endless pipe cannot exhaust the memory.
inline constexpr size_t max_file_bytes = size_t{1} << 30;

/// The exact bytes of a file or a pipe, up to 1 GiB.
std::string read_file(const std::filesystem::path& path);

/// Text as an editor saved it, in UTF-8: a byte order mark is dropped, and UTF-16 that begins with one
/// is converted. `name` is for messages.
std::string decode_text(std::string_view bytes, std::string_view name);

/// Text that is not UTF-8 is taken for Windows-1252, in which Excel saves CSV.
std::string as_utf8(std::string_view text);

} // namespace fh::io
