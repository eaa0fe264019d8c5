#pragma once

#include <string>
#include <string_view>

namespace fh::io {

/// A user's text for a message: in quotes, on one line, and cut short if it is long.
std::string excerpt(std::string_view text);

} // namespace fh::io
