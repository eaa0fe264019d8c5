#include "runtime/text/jinja/access.h"
#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/formatting.h"
#include "runtime/text/jinja/string_operations.h"
#include "runtime/text/unicode.h"

#include <algorithm>

namespace fh::language::jinja {
namespace {

Value strip_method(const Call& c, Side side) {
  return strip(c.subject.text(), c.get("chars"), side, c.budget);
}

Value split_method(const Call& c, Side from) {
  return split(c.subject.text(), c.get("sep"), c.integer("maxsplit", -1), from, c.budget);
}

Value recased(const Call& c, Case (*case_after)(char32_t)) {
  return change_case(c.subject.text(), case_after, c.budget);
}

/// The part of the subject between the arguments `start` and `end`.
Value searched_part(const Call& c) {
  if (c.arguments.positional.size() <= 1 && c.arguments.named.empty()) return c.subject;
  return slice(c.subject, c.get("start"), c.get("end"), {}, c.budget);
}

Value has_affix(const Call& c, Side side) {
  const Value part = searched_part(c);
  const Value& affixes = c["affix"];
  return std::ranges::any_of(
      affixes.is(Form::tuple) ? elements_of(affixes, c.budget) : List(1, affixes), [&](const Value& affix) {
        c.budget.spend_on_text(affix);
        const std::string& text = part.text().str();
        return side == Side::left ? text.starts_with(affix.text().str()) : text.ends_with(affix.text().str());
      });
}

Value without_affix(const Call& c, Side side) {
  if (!has_affix(c, side).truthy()) return c.subject;
  const MarkedText& text = c.subject.text();
  const std::size_t length = c["affix"].text().size();
  return side == Side::left ? text.slice(length, text.size()) : text.slice(0, text.size() - length);
}

Integer find_index(const Call& c, Side from) {
  const Value part = searched_part(c);
  const std::string_view text = part.text().str();
  const std::vector<std::size_t> offsets = matches(text, c["sub"].text().str(), 1, from, c.budget);
  const Integer start = c.integer("start", 0), length = length_of(c.subject);
  if (offsets.empty() || start > length) return -1;
  return (start < 0 ? std::max<Integer>(start + length, 0) : start) +
         character_count(text.substr(0, offsets[0]));
}

Value required_index(const Call& c, Side from) {
  const Integer index = find_index(c, from);
  if (index < 0) throw Error("the string does not hold what 'index' looks for");
  return index;
}

Value partition(const Call& c, Side from) {
  const MarkedText& text = c.subject.text();
  const std::size_t length = c["sep"].text().size();
  const List parts = split(text, c["sep"], 1, from, c.budget);
  if (parts.size() == 2) {
    const std::size_t at = parts[0].text().size();
    return {List{parts[0], text.slice(at, at + length), parts[1]}, Form::tuple};
  }
  List result(3, MarkedText());
  result[from == Side::left ? 0 : 2] = c.subject;
  return {std::move(result), Form::tuple};
}

Value join_method(const Call& c) {
  TextBuilder text(c.budget);
  const List parts = elements_of(c["iterable"], c.budget);
  for (const Value& part : parts) {
    if (&part != parts.data()) text.add(c.subject.text());
    text.add(part.text());
  }
  return text.take();
}

/// Whether the subject is not empty, and each of its characters passes the test.
bool consists_of(const Call& c, CharacterTest test) {
  c.budget.spend(c.subject.text().size() / 4);
  return c.subject.truthy() && trim_start(c.subject.text().str(), test).empty();
}

bool has_letters_with_case(const Call& c) {
  return c.subject.truthy() && !consists_of(c, [](char32_t code) { return !has_case(code); });
}

constexpr Builtin string_method_table[] = {
    {"strip", "chars", [](const Call& c) { return strip_method(c, Side::both); }},
    {"lstrip", "chars", [](const Call& c) { return strip_method(c, Side::left); }},
    {"rstrip", "chars", [](const Call& c) { return strip_method(c, Side::right); }},
    {"removeprefix", "affix", [](const Call& c) { return without_affix(c, Side::left); }},
    {"removesuffix", "affix", [](const Call& c) { return without_affix(c, Side::right); }},
    {"split", "sep maxsplit", [](const Call& c) { return split_method(c, Side::left); }},
    {"rsplit", "sep maxsplit", [](const Call& c) { return split_method(c, Side::right); }},
    {"splitlines", "keepends",
     [](const Call& c) -> Value { return split_lines(c.subject.text(), c.flag("keepends"), c.budget); }},
    {"partition", "sep", [](const Call& c) { return partition(c, Side::left); }},
    {"rpartition", "sep", [](const Call& c) { return partition(c, Side::right); }},
    {"join", "iterable", join_method},
    {"replace", "old new count",
     [](const Call& c) -> Value {
       return replace(c.subject.text(), c["old"].text().str(), c["new"].text(), c.integer("count", -1),
                      c.budget);
     }},
    {"format", "*", [](const Call& c) -> Value { return format_fields(c.subject, c.arguments, c.budget); }},

    {"startswith", "affix start end", [](const Call& c) { return has_affix(c, Side::left); }},
    {"endswith", "affix start end", [](const Call& c) { return has_affix(c, Side::right); }},
    {"find", "sub start end", [](const Call& c) -> Value { return find_index(c, Side::left); }},
    {"rfind", "sub start end", [](const Call& c) -> Value { return find_index(c, Side::right); }},
    {"index", "sub start end", [](const Call& c) { return required_index(c, Side::left); }},
    {"rindex", "sub start end", [](const Call& c) { return required_index(c, Side::right); }},
    {"count", "sub start end",
     [](const Call& c) -> Value {
       return Integer{std::ssize(
           matches(searched_part(c).text().str(), c["sub"].text().str(), -1, Side::left, c.budget))};
     }},

    {"lower", "", [](const Call& c) -> Value { return lower_case(c.subject.text(), c.budget); }},
    {"upper", "", [](const Call& c) { return recased(c, [](char32_t) { return Case::upper; }); }},
    {"capitalize", "",
     [](const Call& c) {
       return recased(c, [](char32_t before) { return before == 0 ? Case::title : Case::lower; });
     }},
    {"title", "",
     [](const Call& c) {
       return recased(c, [](char32_t before) { return has_case(before) ? Case::lower : Case::title; });
     }},

    {"isspace", "", [](const Call& c) -> Value { return consists_of(c, is_python_space); }},
    {"isdigit", "", [](const Call& c) -> Value { return consists_of(c, is_decimal); }},
    {"isalpha", "", [](const Call& c) -> Value { return consists_of(c, is_letter); }},
    {"isalnum", "",
     [](const Call& c) -> Value {
       return consists_of(c, [](char32_t code) { return is_letter(code) || is_decimal(code); });
     }},
    {"islower", "",
     [](const Call& c) -> Value {
       return has_letters_with_case(c) &&
              consists_of(c, [](char32_t code) { return is_lower(code) || !has_case(code); });
     }},
    {"isupper", "",
     [](const Call& c) -> Value {
       return has_letters_with_case(c) &&
              consists_of(c, [](char32_t code) { return is_upper(code) || !has_case(code); });
     }},
};

} // namespace

std::span<const Builtin> string_methods() { return string_method_table; }

} // namespace fh::language::jinja
