#include "runtime/text/unicode.h"

#include "runtime/text/error.h"

#include <bit>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <vector>

namespace fh::language {
namespace {

using Code = utf8proc_int32_t;

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }
bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }
int combining_class(Code code) { return utf8proc_get_property(code)->combining_class; }

std::vector<Code> decompose(std::string_view text) {
  std::vector<Code> codes;
  while (!text.empty()) {
    const Character character = first_character(text);
    text.remove_prefix(character.length);
    std::array<Code, 4> parts{}; // the longest canonical decomposition
    const auto count = utf8proc_decompose_char(static_cast<Code>(character.code), parts.data(), parts.size(),
                                               UTF8PROC_DECOMPOSE, nullptr);
    if (count < 0 || count > std::ssize(parts)) throw Error("cannot normalize the text");
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  return codes;
}

// Puts combining marks into canonical order. utf8proc's own ordering is not used, since it takes quadratic
// time on a long run of marks.
void order_marks(std::vector<Code>& codes) {
  const auto is_starter = [](Code code) { return combining_class(code) == 0; };
  for (auto end = codes.begin(); end != codes.end();) {
    const auto begin = std::find_if_not(end, codes.end(), is_starter);
    end = std::find_if(begin, codes.end(), is_starter);
    std::map<int, std::vector<Code>> by_class;
    for (const Code mark : std::span(begin, end)) by_class[combining_class(mark)].push_back(mark);
    auto next = begin;
    for (const auto& [order, marks] : by_class) next = std::ranges::copy(marks, next).out;
  }
}

void append_composed(std::string& text, std::span<Code> codes) {
  // utf8proc 2.8 loses this vowel after a Hangul syllable. Nothing composes across it, so the text is
  // composed in pieces that begin at it.
  constexpr Code hangul_o_yae = 0x11A7;
  while (!codes.empty()) {
    const auto length = std::find(codes.begin() + 1, codes.end(), hangul_o_yae) - codes.begin();
    const auto count = utf8proc_normalize_utf32(
        codes.data(), length, static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE));
    for (const Code code : codes.first(count)) append_utf8(text, code);
    codes = codes.subspan(length);
  }
}

} // namespace

Character first_character(std::string_view text) {
  using enum Character::State;
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {valid, 1, lead};
  if (lead < 0xC2 || lead > 0xF4) return {invalid, 1, 0};

  const std::size_t length = std::countl_one(lead);
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  unsigned low = 0x80;
  unsigned high = 0xBF;
  if (lead == 0xE0) low = 0xA0;
  if (lead == 0xF0) low = 0x90;
  if (lead == 0xED) high = 0x9F;
  if (lead == 0xF4) high = 0x8F;
  char32_t code = lead & (0x7FU >> length);
  for (std::size_t i = 1; i < length; ++i, low = 0x80, high = 0xBF) {
    if (i == text.size()) return {incomplete, i, 0};
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte < low || byte > high) return {invalid, i, 0};
    code = code << 6 | (byte & 0x3FU);
  }
  return {valid, length, code};
}

void append_utf8(std::string& text, char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(static_cast<Code>(code), bytes.data());
  text.append(bytes.begin(), bytes.begin() + length);
}

std::size_t valid_length(std::string_view text) {
  std::size_t offset = 0;
  while (offset < text.size()) {
    const Character character = first_character(text.substr(offset));
    if (character.state != Character::State::valid) break;
    offset += character.length;
  }
  return offset;
}

std::int64_t character_count(std::string_view text) {
  return std::ssize(text) - std::ranges::count_if(text, is_continuation);
}

std::size_t grapheme_length(std::string_view text) {
  Character last = first_character(text);
  std::size_t length = last.length;
  for (utf8proc_int32_t state = 0; length < text.size(); length += last.length) {
    const Character next = first_character(text.substr(length));
    if (utf8proc_grapheme_break_stateful(static_cast<Code>(last.code), static_cast<Code>(next.code), &state))
      break;
    last = next;
  }
  return length;
}

void require_utf8(std::string_view text, std::string_view subject) {
  if (const std::size_t offset = valid_length(text); offset < text.size())
    throw Error(std::string(subject) + " is not valid UTF-8 at byte " + std::to_string(offset) +
                "; convert it to UTF-8");
}

bool is_space(char32_t code) {
  if ((code >= '\t' && code <= '\r') || code == 0x85) return true;
  const auto category = utf8proc_category(static_cast<Code>(code));
  return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
         category == UTF8PROC_CATEGORY_ZP;
}

bool is_python_space(char32_t code) { return is_space(code) || (code >= 0x1C && code <= 0x1F); }

bool is_control_or_private(char32_t code) {
  const auto category = utf8proc_category(static_cast<Code>(code));
  return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
         category == UTF8PROC_CATEGORY_CO;
}

std::string_view trim_start(std::string_view text, CharacterTest drops) {
  while (!text.empty()) {
    const Character character = first_character(text);
    if (!drops(character.code)) break;
    text.remove_prefix(character.length);
  }
  return text;
}

std::string_view trim_end(std::string_view text, CharacterTest drops) {
  while (!text.empty()) {
    std::size_t start = text.size() - 1;
    while (start > 0 && is_continuation(text[start])) --start;
    if (!drops(first_character(text.substr(start)).code)) break;
    text = text.substr(0, start);
  }
  return text;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t found = 0; !from.empty() && (found = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, found)).append(to);
    text.remove_prefix(found + from.size());
  }
  return result.append(text);
}

std::string to_nfc(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  // ASCII is copied as it is. Only the last ASCII character before a run of others is normalized with them,
  // since they may be its combining marks.
  for (auto end = text.begin(); end != text.end();) {
    auto begin = std::find_if_not(end, text.end(), is_ascii);
    const auto copied = end;
    end = std::find_if(begin, text.end(), is_ascii);
    if (begin != copied) --begin;
    result.append(copied, begin);
    std::vector<Code> codes = decompose({begin, end});
    order_marks(codes);
    append_composed(result, codes);
  }
  return result;
}

std::string without_accents(std::string_view text) {
  std::vector<Code> codes = decompose(text);
  order_marks(codes);
  std::string result;
  for (const Code code : codes)
    if (utf8proc_category(code) != UTF8PROC_CATEGORY_MN) append_utf8(result, code);
  return result;
}

std::string to_lowercase(std::string_view text) {
  // This is the one letter whose small form is two characters.
  constexpr char32_t dotted_capital_i = 0x130;
  constexpr char32_t dot_above = 0x307;
  std::string result;
  while (!text.empty()) {
    const Character character = first_character(text);
    text.remove_prefix(character.length);
    append_utf8(result, utf8proc_tolower(static_cast<Code>(character.code)));
    if (character.code == dotted_capital_i) append_utf8(result, dot_above);
  }
  return result;
}

} // namespace fh::language
