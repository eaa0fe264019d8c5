#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace fh::language::schema {

/// Gives the number that fills the text, or nothing if the text holds anything but its digits.
inline std::optional<std::size_t> number_in(std::string_view text, int base = 10) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

} // namespace fh::language::schema
