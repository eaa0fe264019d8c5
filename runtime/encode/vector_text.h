#pragma once

#include <array>
#include <charconv>
#include <span>
#include <string>

namespace fh::host {

/// Gives the shortest text that reads back as the same float, which must be finite.
inline std::string json_number(float value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr};
}

inline std::string json_array(std::span<const float> values) {
  std::string text;
  for (const float value : values) text += (text.empty() ? "" : ",") + json_number(value);
  return "[" + text + "]";
}

} // namespace fh::host
