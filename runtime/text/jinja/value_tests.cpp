// What may follow `is`.
#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/fault.h"
#include "runtime/text/jinja/operators.h"
#include "runtime/text/jinja/printing.h"

namespace fh::language::jinja {
namespace {

template <typename... Types>
Value is_any_of(const Call& c) {
  return (c.subject.is<Types>() || ...);
}

Value compares(const Call& c, std::string_view symbol) {
  return compare(symbol, c.subject, c["other"], c.budget);
}
Value compares_by_name(const Call& c) { return compares(c, c.builtin.name); }

Value has_remainder(const Call& c, const Value& divisor, Integer remainder) {
  return compare("==", apply_binary("%", c.subject, divisor, c.budget), remainder, c.budget);
}

Value holds_for_text(const Call& c, const char* method) {
  return call_function({method, printed(c.subject, c.budget)}, {}, c.rendering);
}

// Whether two other values are one object depends on Python's caches.
Value is_same(const Call& c) {
  const Value& other = c["other"];
  if (!c.subject.has_type_of(other)) return false;
  if (!other.is<None>() && !other.is<bool>() && !other.is<Namespace>())
    unsupported("'sameas' with " + other.description());
  return compares(c, "==");
}

Value is_sequence(const Call& c) {
  return is_any_of<MarkedText, Sequence, Dictionary, Undefined>(c).truthy() && !c.subject.is(Form::view) &&
         !c.subject.is(Form::generator);
}

constexpr Builtin test_table[] = {
    {"defined", "", [](const Call& c) -> Value { return !c.subject.is<Undefined>(); }},
    {"undefined", "", is_any_of<Undefined>},
    {"none", "", is_any_of<None>},
    {"boolean", "", is_any_of<bool>},
    {"true", "", [](const Call& c) -> Value { return c.subject.is<bool>() && c.subject.truthy(); }},
    {"false", "", [](const Call& c) -> Value { return c.subject.is<bool>() && !c.subject.truthy(); }},
    {"integer", "", is_any_of<Integer>},
    {"float", "", is_any_of<double>},
    {"number", "", is_any_of<bool, Integer, double>},
    {"string", "", is_any_of<MarkedText>},
    {"mapping", "", is_any_of<Dictionary>},
    {"sequence", "", is_sequence},
    {"iterable", "", is_any_of<MarkedText, Sequence, Dictionary, Undefined>},
    {"callable", "", is_any_of<Function, Macro, Undefined>},
    {"escaped", "", [](const Call& c) -> Value { return c.subject.is_html(); }},
    {"lower", "", [](const Call& c) { return holds_for_text(c, "islower"); }},
    {"upper", "", [](const Call& c) { return holds_for_text(c, "isupper"); }},
    {"even", "", [](const Call& c) { return has_remainder(c, Integer{2}, 0); }},
    {"odd", "", [](const Call& c) { return has_remainder(c, Integer{2}, 1); }},
    {"divisibleby", "num", [](const Call& c) { return has_remainder(c, c["num"], 0); }},
    {"sameas", "other", is_same},
    {"in", "other", compares_by_name},
    {"==", "other", compares_by_name},
    {"!=", "other", compares_by_name},
    {"<", "other", compares_by_name},
    {"<=", "other", compares_by_name},
    {">", "other", compares_by_name},
    {">=", "other", compares_by_name},
    {"eq", "other", [](const Call& c) { return compares(c, "=="); }},
    {"equalto", "other", [](const Call& c) { return compares(c, "=="); }},
    {"ne", "other", [](const Call& c) { return compares(c, "!="); }},
    {"lt", "other", [](const Call& c) { return compares(c, "<"); }},
    {"lessthan", "other", [](const Call& c) { return compares(c, "<"); }},
    {"le", "other", [](const Call& c) { return compares(c, "<="); }},
    {"gt", "other", [](const Call& c) { return compares(c, ">"); }},
    {"greaterthan", "other", [](const Call& c) { return compares(c, ">"); }},
    {"ge", "other", [](const Call& c) { return compares(c, ">="); }},
};

} // namespace

std::span<const Builtin> value_tests() { return test_table; }

} // namespace fh::language::jinja
