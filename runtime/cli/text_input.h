#pragma once

#include "runtime/cli/commands.h"

namespace fh::host {

/// Stdin has the limit of any other text file, so that an endless pipe cannot exhaust the memory.
inline constexpr size_t max_stdin_bytes = size_t{1} << 30;

/// Reads to the end, and throws past the limit.
std::string read_stdin(std::istream& in, size_t limit = max_stdin_bytes);
/// Gives the next line without its "\n", or nothing at the end. Throws if the line passes the limit.
std::optional<std::string> read_stdin_line(std::istream& in, size_t limit = max_stdin_bytes);

/// Reads a file as an editor saved it, or for "-" stdin. The text is UTF-8, and each "\r\n" becomes "\n".
std::string read_text_input(const Invocation& invocation, const std::filesystem::path& file);

} // namespace fh::host
