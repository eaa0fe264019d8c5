#pragma once

#include <algorithm>
#include <string_view>

namespace fh::io {

/// Takes the first line off `text`, and gives it without its end, which may be LF, CRLF or CR.
inline std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  return line;
}

} // namespace fh::io
