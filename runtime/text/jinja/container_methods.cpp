// transformers lets no template change a list or a dictionary, so `append`, `pop` and `update` are absent.
#include "runtime/text/jinja/access.h"
#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/loop.h"
#include "runtime/text/jinja/operators.h"

#include <algorithm>

namespace fh::language::jinja {
namespace {

Value dictionary_values(const Call& c) {
  List values;
  c.budget.spend(c.subject.dictionary().entries().size());
  for (const Dictionary::Entry& entry : c.subject.dictionary().entries()) values.push_back(entry.second);
  return {std::move(values), Form::view};
}

constexpr Builtin dictionary_methods[] = {
    {"get", "key default",
     [](const Call& c) {
       const Value* found = c.subject.dictionary().find(c["key"]);
       return found != nullptr ? *found : c.get("default");
     }},
    {"items", "",
     [](const Call& c) { return Value(items_of(c.subject.dictionary(), c.budget), Form::view); }},
    {"keys", "", [](const Call& c) { return Value(elements_of(c.subject, c.budget), Form::view); }},
    {"values", "", dictionary_values},
    {"copy", "", [](const Call& c) { return c.subject; }},
};

auto equals_argument(const Call& c) {
  return [&c](const Value& element) { return compare("==", element, c["value"], c.budget); };
}

constexpr Builtin list_methods[] = {
    {"count", "value",
     [](const Call& c) -> Value {
       return Integer{std::ranges::count_if(c.subject.get<Sequence>()->elements, equals_argument(c))};
     }},
    {"index", "value",
     [](const Call& c) -> Value {
       const List& elements = c.subject.get<Sequence>()->elements;
       const auto found = std::ranges::find_if(elements, equals_argument(c));
       if (found == elements.end()) throw Error("the list does not hold what 'index' looks for");
       return Integer{found - elements.begin()};
     }},
};

constexpr Builtin loop_methods[] = {
    {"cycle", "*",
     [](const Call& c) {
       const List& choices = c.arguments.positional;
       if (choices.empty()) throw Error("'cycle' needs an argument");
       return choices[Loop::running(*c.subject.get<std::weak_ptr<Loop>>()).index() % std::ssize(choices)];
     }},
};

} // namespace

std::span<const Builtin> container_methods(const Value& container) {
  if (container.is<Dictionary>()) return dictionary_methods;
  if (container.is(Form::list) || container.is(Form::tuple) || container.is(Form::range)) return list_methods;
  if (container.is<std::weak_ptr<Loop>>()) return loop_methods;
  return {};
}

} // namespace fh::language::jinja
