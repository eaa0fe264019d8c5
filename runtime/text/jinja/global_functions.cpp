#include "runtime/text/jinja/access.h"
#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/fault.h"
#include "runtime/text/jinja/printing.h"

#include <array>

namespace fh::language::jinja {
namespace {

/// Jinja's sandbox has the same limit.
constexpr std::size_t max_range_length = 100'000;

Value make_range(const Call& c) {
  const bool has_start = c.arguments.positional.size() > 1;
  const Integer start = has_start ? c["start"].integer() : 0;
  const Integer stop = c[has_start ? "stop" : "start"].integer();
  const Integer step = c.integer("step", 1);
  if (step == 0) throw Error("the step of a range is zero");
  List numbers;
  for (Integer i = start; step > 0 ? i < stop : i > stop;) {
    if (numbers.size() == max_range_length)
      throw Error("a range has more than " + std::to_string(max_range_length) + " numbers");
    c.budget.spend(1);
    numbers.emplace_back(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return {std::move(numbers), Form::range};
}

/// `dict` and `namespace` take a dictionary or a list of pairs, and then arguments by name.
Dictionary given_entries(const Call& c) {
  Dictionary entries;
  const auto set = [&](const Value& key, const Value& value) {
    c.budget.spend(2 + key.size());
    entries.set(key, value);
  };
  for (const Value& source : c.arguments.positional)
    for (const Value& pair :
         source.is<Dictionary>() ? items_of(source.dictionary(), c.budget) : elements_of(source, c.budget)) {
      const List parts = elements_of(pair, c.budget);
      if (parts.size() != 2) throw Error("an entry of a dictionary needs a key and a value");
      set(parts[0], parts[1]);
    }
  for (const auto& [name, value] : c.arguments.named) set(MarkedText::markup(name), value);
  return entries;
}

Value make_namespace(const Call& c) {
  const Dictionary entries = given_entries(c);
  Variables& variables = c.rendering.namespaces.emplace_back();
  for (const auto& [name, value] : entries.entries()) variables.emplace(name.text().str(), value);
  return Namespace{&variables};
}

Value format_time(const Call& c) {
  const MarkedText& format = c["format"].text();
  std::tm local{};
  std::array<char, 1024> buffer{};
  c.budget.spend_bytes(buffer.size());
  // strftime returns 0 both for an empty result and for one that does not fit. A leading space tells the two
  // apart.
  const std::size_t size =
      localtime_r(&c.rendering.now, &local) == nullptr
          ? 0
          : std::strftime(buffer.data(), buffer.size(), (" " + format.str()).c_str(), &local);
  if (size == 0) throw Error("'strftime_now' cannot format the time as '" + format.str() + "'");
  MarkedText time;
  time.append({buffer.data() + 1, size - 1}, format.touches_plain(0, format.size()));
  return time;
}

Value raise_exception(const Call& c) {
  throw Error("the template refuses this conversation: " + printed(c["message"], c.budget).text().str());
}

Value refuse_function(const Call& c) { unsupported("the function '" + std::string(c.builtin.name) + "'"); }

constexpr Builtin function_table[] = {
    {"range", "start stop step", make_range},
    {"dict", "*", [](const Call& c) -> Value { return given_entries(c); }},
    {"namespace", "*", make_namespace},
    {"strftime_now", "format", format_time},
    {"raise_exception", "message", raise_exception},
    {"cycler", "*", refuse_function},
    {"joiner", "*", refuse_function},
    {"lipsum", "*", refuse_function},
};

} // namespace

std::span<const Builtin> global_functions() { return function_table; }

} // namespace fh::language::jinja
