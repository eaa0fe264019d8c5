#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace fh::language {

inline constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

struct Character {
  enum class State : std::uint8_t { valid, invalid, incomplete };
  State state;
  /// In bytes. If the character is not valid, these are the bytes that one U+FFFD replaces.
  std::size_t length;
  char32_t code;
};

/// The character at the start of `text`, which must not be empty.
Character first_character(std::string_view text);

void append_utf8(std::string& text, char32_t code);

/// The length of the longest prefix that is valid UTF-8.
std::size_t valid_length(std::string_view text);

/// This function and the next take valid UTF-8.
std::int64_t character_count(std::string_view text);
/// The bytes of the first extended grapheme cluster, such as a letter with its accents.
std::size_t grapheme_length(std::string_view text);

/// Throws an Error that begins with `subject` and gives the offset of the first bad byte.
void require_utf8(std::string_view text, std::string_view subject);

/// Unicode's White_Space.
bool is_space(char32_t code);

/// What Python's `str.strip` removes: White_Space and four separators.
bool is_python_space(char32_t code);

/// The general categories Cc, Cf and Co.
bool is_control_or_private(char32_t code);

using CharacterTest = bool (*)(char32_t);
std::string_view trim_start(std::string_view text, CharacterTest drops);
std::string_view trim_end(std::string_view text, CharacterTest drops);

/// An empty `from` matches nothing.
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// Normalization form C of valid UTF-8, in linear time.
std::string to_nfc(std::string_view text);
/// Normalization form D, without the nonspacing marks.
std::string without_accents(std::string_view text);
/// Each character is mapped by itself, so a final sigma is like any other.
std::string to_lowercase(std::string_view text);

} // namespace fh::language
