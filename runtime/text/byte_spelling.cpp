#include "runtime/text/byte_spelling.h"

#include "runtime/text/unicode.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace fh::language {
namespace {

// Bytes that are visible in Latin-1 stand for themselves; the others take U+0100 onwards.
constexpr std::array<char32_t, 256> alphabet = [] {
  std::array<char32_t, 256> codes{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    codes[byte] = visible ? byte : spare++;
  }
  return codes;
}();

} // namespace

std::string to_byte_alphabet(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) {
    const char32_t code = alphabet[static_cast<unsigned char>(byte)];
    if (code < 0x80)
      spelling += byte;
    else
      append_utf8(spelling, code);
  }
  return spelling;
}

std::optional<std::string> from_byte_alphabet(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const Character character = first_character(spelling);
    const auto byte = std::ranges::find(alphabet, character.code) - alphabet.begin();
    if (byte == std::ssize(alphabet)) return std::nullopt;
    bytes += static_cast<char>(byte);
    spelling.remove_prefix(character.length);
  }
  return bytes;
}

std::string to_byte_token(unsigned char byte) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  return {'<', '0', 'x', digits[byte >> 4], digits[byte & 15], '>'};
}

std::optional<char> from_byte_token(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) return std::nullopt;
  return static_cast<char>(byte);
}

} // namespace fh::language
