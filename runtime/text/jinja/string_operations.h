// Python's operations on strings. Each byte of a result has the mark of the byte that it came from.
#pragma once

#include "runtime/text/jinja/budget.h"
#include "runtime/text/jinja/characters.h"

#include <functional>

namespace fh::language::jinja {

enum class Side : std::uint8_t { left, right, both };

/// The offset of the character with this index, or the text's size if it has fewer.
std::size_t character_offset(std::string_view text, Integer index);

/// The offsets of the first `limit` matches from that side, in ascending order. A negative limit gives all.
std::vector<std::size_t> matches(std::string_view text, std::string_view part, Integer limit, Side from,
                                 Budget& budget);

/// `characters` is a string, or none for white space.
MarkedText strip(const MarkedText& text, const Value& characters, Side side, Budget& budget);
/// `separator` is a string, or none for runs of white space.
List split(const MarkedText& text, const Value& separator, Integer limit, Side from, Budget& budget);
List split_lines(const MarkedText& text, bool keeps_ends, Budget& budget);
MarkedText replace(const MarkedText& text, std::string_view old, const MarkedText& with, Integer limit,
                   Budget& budget);

/// Gives the new spelling of a character, whose present one is `bytes`.
using Respelling = std::function<std::string(char32_t code, std::string_view bytes)>;
MarkedText respell(const MarkedText& text, const Respelling& spelling_of, Budget& budget);

/// `case_after` chooses a character's case from the character before it, which is 0 for the first.
MarkedText change_case(const MarkedText& text, Case (*case_after)(char32_t previous), Budget& budget);
MarkedText lower_case(const MarkedText& text, Budget& budget);

/// A string that is already HTML stays as it is.
MarkedText escape_html(const Value& string, Budget& budget);

} // namespace fh::language::jinja
