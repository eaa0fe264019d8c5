#include "runtime/text/jinja/fault.h"
#include "runtime/text/jinja/operations.h"
#include "runtime/text/unicode.h"

#include <algorithm>
#include <array>

namespace fh::language::jinja {
namespace {

using List = Value::List;

/// The entry of `table` with this name. `kind` names the table in a refusal.
template <typename Entry, std::size_t size>
const Entry& look_up(const std::array<Entry, size>& table, const std::string& kind, const std::string& name) {
  const auto entry = std::ranges::find(table, name, &Entry::name);
  if (entry == table.end()) unsupported("the " + kind + " '" + name + "'");
  return *entry;
}

List exactly(std::size_t count, const Arguments& arguments, const std::string& callee) {
  List values = arguments();
  if (values.size() != count)
    unsupported("'" + callee + "' with " + std::to_string(values.size()) +
                (values.size() == 1 ? " argument" : " arguments"));
  return values;
}

Value stripped(const MarkedText& text) {
  const std::size_t begin = text.size() - trim_start(text.str(), is_python_space).size();
  return text.slice(begin, trim_end(text.str(), is_python_space).size());
}

Value length(const Value& subject) {
  if (const auto* list = subject.get<List>()) return Value::Integer{std::ssize(*list)};
  if (const auto* dictionary = subject.get<Value::Dictionary>())
    return Value::Integer{std::ssize(*dictionary)};
  Value::Integer characters = 0;
  if (subject.is<Value::Undefined>()) return characters;
  for (std::string_view rest = subject.text().str(); !rest.empty(); ++characters)
    rest.remove_prefix(first_character(rest).length);
  return characters;
}

bool is_iterable(const Value& value) {
  return value.is<List>() || value.is<Value::Dictionary>() || value.is<MarkedText>() ||
         value.is<Value::Undefined>();
}

Value format_time(const std::string& format, std::time_t time) {
  std::tm local{};
  std::array<char, 1024> buffer{};
  // strftime returns 0 both for an empty result and for one that does not fit. A leading space tells the two
  // apart.
  const std::size_t size = localtime_r(&time, &local) == nullptr
                               ? 0
                               : std::strftime(buffer.data(), buffer.size(), (" " + format).c_str(), &local);
  if (size == 0) throw Error("'strftime_now' cannot format the time as '" + format + "'");
  return MarkedText::markup({buffer.data() + 1, size - 1});
}

struct Builtin {
  std::string_view name;
  std::size_t argument_count;
  Value (*apply)(const Value& subject, const List& arguments);
};

constexpr std::array filters{
    Builtin{"trim", 0, [](const Value& x, const List&) { return stripped(x.printed()); }},
    Builtin{"length", 0, [](const Value& x, const List&) { return length(x); }},
    Builtin{"string", 0, [](const Value& x, const List&) { return Value(x.printed()); }},
    Builtin{"default", 1,
            [](const Value& x, const List& with) { return x.is<Value::Undefined>() ? with[0] : x; }},
};

constexpr std::array string_methods{
    Builtin{"strip", 0, [](const Value& x, const List&) { return stripped(x.text()); }},
    Builtin{"startswith", 1,
            [](const Value& x, const List& with) {
              return Value(x.text().str().starts_with(with[0].text().str()));
            }},
    Builtin{"endswith", 1,
            [](const Value& x, const List& with) {
              return Value(x.text().str().ends_with(with[0].text().str()));
            }},
};

struct Test {
  std::string_view name;
  bool (*holds)(const Value&);
};

constexpr std::array tests{
    Test{"defined", [](const Value& x) { return !x.is<Value::Undefined>(); }},
    Test{"undefined", [](const Value& x) { return x.is<Value::Undefined>(); }},
    Test{"none", [](const Value& x) { return x.is<Value::None>(); }},
    Test{"true", [](const Value& x) { return x.is<bool>() && x.truthy(); }},
    Test{"false", [](const Value& x) { return x.is<bool>() && !x.truthy(); }},
    Test{"string", [](const Value& x) { return x.is<MarkedText>(); }},
    Test{"mapping", [](const Value& x) { return x.is<Value::Dictionary>(); }},
    Test{"iterable", is_iterable},
};

} // namespace

Value apply_filter(const std::string& name, const Value& subject, const Arguments& arguments) {
  const Builtin& filter = look_up(filters, "filter", name);
  return filter.apply(subject, exactly(filter.argument_count, arguments, name));
}

bool apply_test(const std::string& name, const Value& subject, const Arguments& arguments) {
  const Test& test = look_up(tests, "test", name);
  exactly(0, arguments, name);
  return test.holds(subject);
}

Value call_method(const std::string& name, const Value& object, const Arguments& arguments) {
  const Builtin& method = look_up(string_methods, "method", name);
  return method.apply(object, exactly(method.argument_count, arguments, name));
}

Value call_function(const Value& callee, const Arguments& arguments, std::time_t now) {
  const auto* function = callee.get<Value::Function>();
  if (function == nullptr) throw Error("cannot call " + callee.description());
  const auto argument = [&] { return exactly(1, arguments, function->name)[0].printed().str(); };
  if (function->name == "raise_exception")
    throw Error("the template refuses this conversation: " + argument());
  if (function->name == "strftime_now") return format_time(argument(), now);
  unsupported(callee.description());
}

bool is_function(const std::string& name) {
  constexpr std::array<std::string_view, 8> names{"raise_exception", "strftime_now", "range",  "dict",
                                                  "namespace",       "cycler",       "joiner", "lipsum"};
  return std::ranges::count(names, name) != 0;
}

} // namespace fh::language::jinja
