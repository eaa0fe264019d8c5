#pragma once

#include <string>
#include <string_view>

namespace fh::test {

inline std::string repeated(std::string_view unit, std::size_t count) {
  std::string text;
  for (std::size_t i = 0; i < count; ++i) text += unit;
  return text;
}

} // namespace fh::test
