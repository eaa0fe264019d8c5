#include "runtime/text/jinja/string_operations.h"

#include "runtime/text/unicode.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace fh::language::jinja {
namespace {

bool begins_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) != 0x80; }

// memmem is used, because std::string::find may take time in proportion to the product of the lengths.
std::size_t find_bytes(std::string_view text, std::string_view part, std::size_t from) {
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

/// The character of `text` at that side, which must be the left or the right.
std::string_view outer_character(std::string_view text, Side side) {
  if (side == Side::left) return text.substr(0, first_character(text).length);
  std::size_t start = text.size() - 1;
  while (start > 0 && !begins_character(text[start])) --start;
  return text.substr(start);
}

/// What is left of `text` once the characters that `drops` holds for are gone from one side.
std::string_view without(std::string_view text, Side side, const auto& drops) {
  while (!text.empty()) {
    const std::string_view character = outer_character(text, side);
    if (!drops(character)) break;
    text = text.substr(side == Side::left ? character.size() : 0, text.size() - character.size());
  }
  return text;
}

bool is_blank(std::string_view character) { return is_python_space(first_character(character).code); }

/// `part` is a view into the text.
MarkedText marked_part(const MarkedText& text, std::string_view part) {
  const std::size_t begin = part.data() - text.str().data();
  return text.slice(begin, begin + part.size());
}

List split_at_spaces(const MarkedText& text, Integer limit, Side from, Budget& budget) {
  budget.spend(text.size() / 4);
  List words;
  for (std::string_view rest = without(text.str(), from, is_blank); !rest.empty();) {
    budget.spend(2);
    const bool is_last = std::ssize(words) == limit;
    const std::string_view after =
        without(rest, from, [&](std::string_view character) { return is_last || !is_blank(character); });
    words.emplace_back(
        marked_part(text, rest.substr(from == Side::left ? 0 : after.size(), rest.size() - after.size())));
    rest = without(after, from, is_blank);
  }
  if (from == Side::right) std::ranges::reverse(words);
  return words;
}

bool ends_line(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

} // namespace

std::size_t character_offset(std::string_view text, Integer index) {
  for (std::size_t offset = 0; offset < text.size(); ++offset)
    if (begins_character(text[offset]) && index-- == 0) return offset;
  return text.size();
}

std::vector<std::size_t> matches(std::string_view text, std::string_view part, Integer limit, Side from,
                                 Budget& budget) {
  if (from == Side::right && !part.empty()) {
    std::vector<std::size_t> offsets =
        matches(std::string(text.rbegin(), text.rend()), std::string(part.rbegin(), part.rend()), limit,
                Side::left, budget);
    for (std::size_t& offset : offsets) offset = text.size() - offset - part.size();
    std::ranges::reverse(offsets);
    return offsets;
  }
  if (from == Side::right) return {text.size()};
  budget.spend_bytes(text.size() + part.size());
  std::vector<std::size_t> offsets;
  for (std::size_t at = 0; at <= text.size() && std::ssize(offsets) != limit;) {
    if (!part.empty()) at = find_bytes(text, part, at);
    if (at == std::string_view::npos) break;
    budget.spend(1);
    // The empty string matches before each character, and at the end.
    if (at == text.size() || begins_character(text[at])) offsets.push_back(at);
    at += std::max<std::size_t>(part.size(), 1);
  }
  return offsets;
}

MarkedText strip(const MarkedText& text, const Value& characters, Side side, Budget& budget) {
  const auto drops = [&](std::string_view character) {
    budget.spend_on_text(characters);
    if (characters.is<None>()) return is_blank(character);
    return find_bytes(characters.text().str(), character, 0) != std::string_view::npos;
  };
  std::string_view rest = text.str();
  if (side != Side::right) rest = without(rest, Side::left, drops);
  if (side != Side::left) rest = without(rest, Side::right, drops);
  return marked_part(text, rest);
}

List split(const MarkedText& text, const Value& separator, Integer limit, Side from, Budget& budget) {
  if (separator.is<None>()) return split_at_spaces(text, limit, from, budget);
  const std::string& between = separator.text().str();
  if (between.empty()) throw Error("cannot split at an empty separator");
  List parts;
  std::size_t done = 0;
  for (const std::size_t offset : matches(text.str(), between, limit, from, budget)) {
    budget.spend(2);
    parts.emplace_back(text.slice(done, offset));
    done = offset + between.size();
  }
  parts.emplace_back(text.slice(done, text.size()));
  return parts;
}

List split_lines(const MarkedText& text, bool keeps_ends, Budget& budget) {
  budget.spend(text.size() / 4);
  List lines;
  for (std::string_view rest = text.str(); !rest.empty();) {
    budget.spend(2);
    const std::string_view end = trim_start(rest, [](char32_t code) { return !ends_line(code); });
    std::size_t end_length = end.empty() ? 0 : first_character(end).length;
    if (end.starts_with("\r\n")) end_length = 2;
    const std::size_t length = rest.size() - end.size();
    lines.emplace_back(marked_part(text, rest.substr(0, length + (keeps_ends ? end_length : 0))));
    rest = end.substr(end_length);
  }
  return lines;
}

MarkedText replace(const MarkedText& text, std::string_view old, const MarkedText& with, Integer limit,
                   Budget& budget) {
  TextBuilder result(budget);
  std::size_t done = 0;
  for (const std::size_t offset : matches(text.str(), old, limit, Side::left, budget)) {
    result.add(text.slice(done, offset)).add(with);
    done = offset + old.size();
  }
  return result.add(text.slice(done, text.size())).take();
}

MarkedText respell(const MarkedText& text, const Respelling& spelling_of, Budget& budget) {
  TextBuilder result(budget);
  const std::string_view bytes = text.str();
  for (std::size_t at = 0; at < bytes.size();) {
    const Character character = first_character(bytes.substr(at));
    result.add(spelling_of(character.code, bytes.substr(at, character.length)),
               text.touches_plain(at, at + character.length));
    at += character.length;
  }
  return result.take();
}

MarkedText change_case(const MarkedText& text, Case (*case_after)(char32_t previous), Budget& budget) {
  constexpr char32_t capital_sigma = 0x3A3;
  char32_t before = 0;
  const auto spelling_of = [&](char32_t code, std::string_view bytes) {
    const char32_t previous = std::exchange(before, code);
    const Case wanted = case_after(previous);
    const std::string_view rest =
        std::string_view(text.str()).substr(bytes.data() - text.str().data() + bytes.size());
    const bool is_final_sigma = code == capital_sigma && wanted == Case::lower && has_case(previous) &&
                                (rest.empty() || !has_case(first_character(rest).code));
    return is_final_sigma ? std::string("\u03C2") : in_case(code, wanted);
  };
  return respell(text, spelling_of, budget);
}

MarkedText lower_case(const MarkedText& text, Budget& budget) {
  return change_case(text, [](char32_t) { return Case::lower; }, budget);
}

MarkedText escape_html(const Value& string, Budget& budget) {
  const auto spelling_of = [](char32_t code, std::string_view bytes) -> std::string {
    switch (code) {
    case '&': return "&amp;";
    case '<': return "&lt;";
    case '>': return "&gt;";
    case '"': return "&#34;";
    case '\'': return "&#39;";
    default: return std::string(bytes);
    }
  };
  return string.is_html() ? string.text() : respell(string.text(), spelling_of, budget);
}

} // namespace fh::language::jinja
