// The filters that take a value as a whole, most of them as a string or a number.
#include "runtime/text/jinja/access.h"
#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/fault.h"
#include "runtime/text/jinja/formatting.h"
#include "runtime/text/jinja/operators.h"
#include "runtime/text/jinja/printing.h"
#include "runtime/text/jinja/string_operations.h"
#include "runtime/text/unicode.h"

#include <array>
#include <charconv>
#include <cmath>

namespace fh::language::jinja {
namespace {

Value subject_text(const Call& c) { return printed(c.subject, c.budget); }

Value as_method(const Call& c, std::string_view name) {
  return call_function({std::string(name), subject_text(c)}, c.arguments, c.rendering);
}
Value as_method_of_same_name(const Call& c) { return as_method(c, c.builtin.name); }

Value default_filter(const Call& c) {
  const bool is_missing = c.subject.is<Undefined>() || (c.flag("boolean") && !c.subject.truthy());
  return is_missing ? c.get("default_value", MarkedText()) : c.subject;
}

Value replace_filter(const Call& c) {
  return replace(subject_text(c).text(), printed(c["old"], c.budget).text().str(),
                 printed(c["new"], c.budget).text(), c.integer("count", -1), c.budget);
}

// Unlike the method, the filter begins a word only after a space, a hyphen or an opening bracket.
Value title_filter(const Call& c) {
  const auto case_after = [](char32_t before) {
    const bool begins_word = before == 0 || is_python_space(before) ||
                             std::u32string_view(U"-({[<").find(before) != std::string_view::npos;
    return begins_word ? Case::upper : Case::lower;
  };
  return change_case(subject_text(c).text(), case_after, c.budget);
}

/// An indentation is a string, or a number of spaces.
Value indentation(const Value& width, Budget& budget) {
  return width.is<MarkedText>() ? width : apply_binary("*", MarkedText::markup(" "), width, budget);
}

Value indent_filter(const Call& c) {
  const Value margin = indentation(c.get("width", Integer{4}), c.budget);
  const List lines =
      split_lines(TextBuilder(c.budget).add(c.subject.text()).add("\n", true).take(), false, c.budget);
  TextBuilder text(c.budget);
  for (const Value& line : lines) {
    const bool is_first = &line == lines.data();
    if (!is_first) text.add("\n", true);
    if (is_first ? c.flag("first") : line.truthy() || c.flag("blank")) text.add(margin.text());
    text.add(line.text());
  }
  return Value(text.take()).as_html(c.subject.is_html());
}

Value escape_filter(const Call& c) { return Value(escape_html(subject_text(c), c.budget)).as_html(); }

Value json_filter(const Call& c) {
  JsonStyle style{.is_ascii = c.flag("ensure_ascii"), .sorts_keys = c.flag("sort_keys")};
  if (const Value width = c.get("indent"); !width.is<None>()) {
    style.indent = indentation(width, c.budget).text().str();
    style.after_item = ",";
  }
  if (const Value given = c.get("separators"); !given.is<None>()) {
    const List separators = elements_of(given, c.budget);
    if (separators.size() != 2) throw Error("'tojson' needs two separators");
    c.budget.spend(given.size());
    style.after_item = separators[0].text().str();
    style.after_key = separators[1].text().str();
  }
  return to_json(c.subject, style, c.budget);
}

/// The number that the subject is or spells, if any.
std::optional<Value> subject_number(const Call& c) {
  if (c.subject.is<Undefined>()) throw Error("cannot make a number of " + c.subject.description());
  if (c.subject.is_number()) return c.subject;
  if (!c.subject.is<MarkedText>()) return std::nullopt;
  std::string digits = strip(c.subject.text(), {}, Side::both, c.budget).str();
  // Python allows a plus sign, and an underscore between digits.
  if (digits.starts_with('_') || digits.ends_with('_') || digits.find("__") != std::string::npos)
    return std::nullopt;
  std::erase(digits, '_');
  const char* begin = digits.data() + (digits.starts_with('+') && !digits.starts_with("+-") ? 1 : 0);
  const char* end = digits.data() + digits.size();
  Integer whole = 0;
  if (const auto read = std::from_chars(begin, end, whole); read.ec == std::errc() && read.ptr == end)
    return whole;
  double real = 0;
  if (const auto read = std::from_chars(begin, end, real); read.ec == std::errc() && read.ptr == end)
    return real;
  return std::nullopt;
}

Value int_filter(const Call& c) {
  const std::optional<Value> number = subject_number(c);
  return number && std::isfinite(number->number()) ? truncated(*number) : c.get("default", Integer{0});
}

Value float_filter(const Call& c) {
  const std::optional<Value> number = subject_number(c);
  return number ? number->number() : c.get("default", 0.0);
}

Value abs_filter(const Call& c) {
  return apply_unary(std::signbit(c.subject.number()) ? "-" : "+", c.subject);
}

Value round_filter(const Call& c) {
  const Integer precision = c.integer("precision", 0);
  const std::string method = c.get("method", MarkedText::markup("common")).text().str();
  if (precision < 0 || precision > 100) unsupported("rounding to " + std::to_string(precision) + " digits");
  double number = c.subject.number();
  const double scale = std::pow(10.0, static_cast<double>(precision));
  if (method == "ceil") return (std::ceil(number * scale) + 0.0) / scale;
  if (method == "floor") return (std::floor(number * scale) + 0.0) / scale;
  if (method != "common") throw Error("'round' takes the methods common, ceil and floor");
  if (c.subject.is_integral()) return c.subject.integer();
  // Going through decimal digits rounds the exact value, as Python does.
  std::array<char, 512> digits{};
  const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number,
                                  std::chars_format::fixed, static_cast<int>(precision))
                        .ptr;
  std::from_chars(digits.data(), end, number);
  return number;
}

constexpr Builtin scalar_filter_table[] = {
    {"default", "default_value boolean", default_filter},
    {"d", "default_value boolean", default_filter},
    {"string", "", subject_text},
    {"trim", "chars", [](const Call& c) { return as_method(c, "strip"); }},
    {"lower", "", as_method_of_same_name},
    {"upper", "", as_method_of_same_name},
    {"capitalize", "", as_method_of_same_name},
    {"title", "", title_filter},
    {"replace", "old new count", replace_filter},
    {"indent", "width first blank", indent_filter},
    {"format", "*",
     [](const Call& c) -> Value {
       return format_percents(subject_text(c), c.arguments.positional, c.budget);
     }},
    {"safe", "", [](const Call& c) { return subject_text(c).as_html(); }},
    {"escape", "", escape_filter},
    {"e", "", escape_filter},
    // transformers replaces Jinja's own `tojson`, which escapes HTML, with `json.dumps`.
    {"tojson", "ensure_ascii indent separators sort_keys", json_filter},
    {"int", "default", int_filter},
    {"float", "default", float_filter},
    {"abs", "", abs_filter},
    {"round", "precision method", round_filter},
};

} // namespace

std::span<const Builtin> scalar_filters() { return scalar_filter_table; }

} // namespace fh::language::jinja
