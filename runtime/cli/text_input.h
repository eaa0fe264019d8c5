#pragma once

#include "runtime/cli/commands.h"

namespace fh::host {

/// Reads a file as an editor saved it, or for "-" stdin. The text is UTF-8, and its lines end in "\n".
std::string read_text_input(const Invocation& invocation, const std::filesystem::path& file);

} // namespace fh::host
