#include "runtime/support/excerpt.h"

#include <algorithm>

namespace fh::io {

std::string excerpt(std::string_view text) {
  size_t length = std::min<size_t>(text.size(), 60);
  while (length < std::min<size_t>(text.size(), 63) && (text[length] & 0xC0) == 0x80) ++length;
  std::string shown(text.substr(0, length));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' '; }, ' ');
  return "'" + shown + (length < text.size() ? "...'" : "'");
}

} // namespace fh::io
