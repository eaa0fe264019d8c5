#pragma once

#include "runtime/cli/commands.h"
#include "runtime/support/text_file.h"

namespace fh::host {

/// Reads to the end, and throws past the limit.
std::string read_stdin(std::istream& in, size_t limit = io::max_file_bytes);
/// Gives the next line without its "\n", or nothing at the end. Throws if the line passes the limit.
std::optional<std::string> read_stdin_line(std::istream& in, size_t limit = io::max_file_bytes);

/// Reads a file as an editor saved it, or for "-" stdin. The text is UTF-8, and each "\r\n" becomes "\n".
std::string read_text_input(const Invocation& invocation, const std::filesystem::path& file);

} // namespace fh::host
