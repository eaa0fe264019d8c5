// The filters that go through the elements of a value.
#include "runtime/text/jinja/access.h"
#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/operators.h"
#include "runtime/text/jinja/printing.h"
#include "runtime/text/jinja/string_operations.h"

#include <algorithm>
#include <charconv>

namespace fh::language::jinja {
namespace {

List subject_elements(const Call& c) { return elements_of(c.subject, c.budget); }

/// Follows a path such as "function.name" or "calls.0". With a path of none this is the element itself.
Value follow(Value element, const Value& path, Budget& budget) {
  if (path.is<None>()) return element;
  if (!path.is<MarkedText>()) return item(element, path, budget);
  for (const Value& part : split(path.text(), MarkedText::markup("."), -1, Side::left, budget)) {
    const std::string& name = part.text().str();
    Integer index = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), index);
    const bool is_index = error == std::errc() && end == name.data() + name.size() && index >= 0;
    element = item(element, is_index ? Value(index) : part, budget);
  }
  return element;
}

List attributes_of_elements(const Call& c) {
  List values = subject_elements(c);
  for (Value& value : values) value = follow(value, c.get("attribute"), c.budget);
  return values;
}

/// Pairs each element with the key by which it is compared. The key comes first.
std::vector<Dictionary::Entry> with_keys(const Call& c, const List& elements, const Value& path) {
  std::vector<Dictionary::Entry> entries;
  for (const Value& element : elements) {
    Value key = follow(element, path, c.budget);
    if (key.is<MarkedText>() && !c.flag("case_sensitive")) key = lower_case(key.text(), c.budget);
    entries.emplace_back(std::move(key), element);
  }
  return entries;
}

List sorted_elements(const Call& c, const List& elements, const Value& path) {
  List result;
  for (const Dictionary::Entry& entry :
       sorted_by_key(with_keys(c, elements, path), c.flag("reverse"), c.budget))
    result.push_back(entry.second);
  return result;
}

Value dictsort_filter(const Call& c) {
  const std::string by = c.get("by", MarkedText::markup("key")).text().str();
  if (by != "key" && by != "value") throw Error("'dictsort' sorts by key or by value");
  return sorted_elements(c, items_of(c.subject.dictionary(), c.budget), Integer{by == "key" ? 0 : 1});
}

Value extreme(const Call& c, std::string_view symbol) {
  const std::vector<Dictionary::Entry> entries = with_keys(c, subject_elements(c), c.get("attribute"));
  if (entries.empty()) return Undefined{std::string(c.builtin.name)};
  const Dictionary::Entry* best = entries.data();
  for (const Dictionary::Entry& entry : std::span(entries).subspan(1))
    if (compare(symbol, entry.first, best->first, c.budget)) best = &entry;
  return best->second;
}

Value unique_filter(const Call& c) {
  Dictionary seen;
  List result;
  for (const auto& [key, element] : with_keys(c, subject_elements(c), c.get("attribute"))) {
    c.budget.spend(2 + key.size());
    if (seen.find(key) == nullptr) result.push_back(element);
    seen.set(key, {});
  }
  return {std::move(result), Form::generator};
}

Value first_filter(const Call& c) {
  if (c.subject.is<MarkedText>()) return item(c.subject, Integer{0}, c.budget);
  if (const auto* sequence = c.subject.get<Sequence>()) {
    if (sequence->consumed == sequence->elements.size()) return Undefined{"first"};
    return sequence->elements[sequence->form == Form::generator ? sequence->consumed++ : 0];
  }
  const List elements = subject_elements(c);
  return elements.empty() ? Undefined{"first"} : elements.front();
}

Value last_filter(const Call& c) {
  if (c.subject.is(Form::generator)) throw Error("cannot take the last element of a generator");
  if (c.subject.is<MarkedText>() || c.subject.is(Form::list)) return item(c.subject, Integer{-1}, c.budget);
  const List elements = subject_elements(c);
  return elements.empty() ? Undefined{"last"} : elements.back();
}

Value reverse_filter(const Call& c) {
  if (c.subject.is<MarkedText>()) return slice(c.subject, {}, {}, Integer{-1}, c.budget);
  List elements = subject_elements(c);
  std::ranges::reverse(elements);
  return {std::move(elements), c.subject.is(Form::generator) ? Form::list : Form::generator};
}

Value join_filter(const Call& c) {
  const Value separator = printed(c.get("d", MarkedText()), c.budget);
  const List parts = attributes_of_elements(c);
  TextBuilder text(c.budget);
  for (const Value& part : parts) {
    if (&part != parts.data()) text.add(separator.text());
    text.add(printed(part, c.budget).text());
  }
  return text.take();
}

Value sum_filter(const Call& c) {
  Value total = c.get("start", Integer{0});
  for (const Value& term : attributes_of_elements(c)) total = apply_binary("+", total, term, c.budget);
  return total;
}

/// `map` and `select` hand the arguments after a name to the filter or the test of that name.
Arguments arguments_after(const Call& c, std::size_t position) {
  const List& given = c.arguments.positional;
  if (position >= given.size()) return {};
  return {List(given.begin() + static_cast<std::ptrdiff_t>(position) + 1, given.end()), c.arguments.named};
}

/// `map` and `select` take any false value, such as none, for an empty sequence.
List elements_if_any(const Call& c) { return c.subject.truthy() ? subject_elements(c) : List(); }

Value map_filter(const Call& c) {
  const List& given = c.arguments.positional;
  const Arguments rest = arguments_after(c, 0);
  List values = elements_if_any(c);
  for (Value& value : values) {
    value = given.empty() ? follow(value, c["attribute"], c.budget)
                          : Call::make(filter_named(given[0].text().str()), value, rest, c.rendering);
    if (given.empty() && value.is<Undefined>() && !c.get("default").is<None>()) value = c["default"];
  }
  return {std::move(values), Form::generator};
}

/// This is `select`, `reject`, `selectattr` and `rejectattr`.
Value select_filter(const Call& c) {
  const List& given = c.arguments.positional;
  const std::size_t test = c.builtin.name.ends_with("attr") ? 1 : 0;
  if (given.size() < test)
    throw Error("'" + std::string(c.builtin.name) + "' needs the name of an attribute");
  const Arguments rest = arguments_after(c, test);
  List kept;
  for (const Value& element : elements_if_any(c)) {
    Value verdict = test == 1 ? follow(element, given[0], c.budget) : element;
    if (test < given.size())
      verdict = Call::make(test_named(given[test].text().str()), verdict, rest, c.rendering);
    if (verdict.truthy() == c.builtin.name.starts_with("select")) kept.push_back(element);
  }
  return {std::move(kept), Form::generator};
}

Value items_filter(const Call& c) {
  return {c.subject.is<Undefined>() ? List() : items_of(c.subject.dictionary(), c.budget), Form::generator};
}

constexpr Builtin sequence_filter_table[] = {
    {"length", "", [](const Call& c) -> Value { return length_of(c.subject); }},
    {"count", "", [](const Call& c) -> Value { return length_of(c.subject); }},
    {"list", "", [](const Call& c) -> Value { return subject_elements(c); }},
    {"items", "", items_filter},
    {"first", "", first_filter},
    {"last", "", last_filter},
    {"reverse", "", reverse_filter},
    {"join", "d attribute", join_filter},
    {"sum", "attribute start", sum_filter},
    {"min", "case_sensitive attribute", [](const Call& c) { return extreme(c, "<"); }},
    {"max", "case_sensitive attribute", [](const Call& c) { return extreme(c, ">"); }},
    {"sort", "reverse case_sensitive attribute",
     [](const Call& c) -> Value { return sorted_elements(c, subject_elements(c), c.get("attribute")); }},
    {"dictsort", "case_sensitive by reverse", dictsort_filter},
    {"unique", "case_sensitive attribute", unique_filter},
    {"map", "*", map_filter},
    {"select", "*", select_filter},
    {"reject", "*", select_filter},
    {"selectattr", "*", select_filter},
    {"rejectattr", "*", select_filter},
};

} // namespace

std::span<const Builtin> sequence_filters() { return sequence_filter_table; }

} // namespace fh::language::jinja
