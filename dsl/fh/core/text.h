// A string that works in constant expressions, which libstdc++ 12's std::string does not under Clang.
#pragma once

#include "fh/core/list.h"

#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <string_view>

namespace fh {

class Text {
public:
  [[gnu::always_inline]] constexpr Text() = default;
  constexpr Text(std::string_view text) : characters_(text.data(), text.data() + text.size()) {}
  constexpr Text(const char* text) : Text(std::string_view(text)) {}

  constexpr std::string_view view() const { return {characters_.data(), characters_.size()}; }
  constexpr bool empty() const { return characters_.empty(); }

  constexpr Text& operator<<(char character) {
    characters_.push_back(character);
    return *this;
  }
  constexpr Text& operator<<(std::string_view text) {
    characters_.append(text.data(), text.data() + text.size());
    return *this;
  }
  constexpr Text& operator<<(const char* text) { return *this << std::string_view(text); }
  constexpr Text& operator<<(const Text& text) { return *this << text.view(); }

  template <std::integral Integer>
  constexpr Text& operator<<(Integer number) {
    const bool negative = number < Integer{};
    const auto bits = static_cast<uint64_t>(number);
    const uint64_t magnitude = negative ? 0 - bits : bits;
    if (negative) *this << '-';
    if (magnitude >= 10) *this << magnitude / 10;
    return *this << static_cast<char>('0' + (magnitude % 10));
  }

  /// Without this overload a float would be converted to a character. A constant expression appends nothing.
  template <std::floating_point Real>
  constexpr Text& operator<<(Real number) {
    if (std::is_constant_evaluated()) return *this;
    std::array<char, 64> digits{};
    characters_.append(digits.data(),
                       std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
    return *this;
  }

  friend constexpr bool operator==(const Text& a, const Text& b) { return a.view() == b.view(); }
  friend constexpr auto operator<=>(const Text& a, const Text& b) { return a.view() <=> b.view(); }

private:
  List<char> characters_;
};

template <typename... Pieces>
constexpr Text text(const Pieces&... pieces) {
  Text result;
  (result << ... << pieces);
  return result;
}

/// Appends a list in the form "[a, b, c]".
template <typename Item>
constexpr Text& operator<<(Text& out, const List<Item>& items) {
  out << '[';
  for (size_t i = 0; i < items.size(); ++i) out << (i == 0 ? "" : ", ") << items[i];
  return out << ']';
}

} // namespace fh
