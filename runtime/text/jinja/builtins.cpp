#include "runtime/text/jinja/builtins.h"

#include "runtime/text/jinja/fault.h"

namespace fh::language::jinja {
namespace {

const Builtin* find_method(const Value& object, std::string_view name) {
  return find_builtin(object.is<MarkedText>() ? string_methods() : container_methods(object), name);
}

} // namespace

const Builtin& filter_named(std::string_view name) {
  for (const std::span<const Builtin> table : {scalar_filters(), sequence_filters()})
    if (const Builtin* filter = find_builtin(table, name)) return *filter;
  unsupported("the filter '" + std::string(name.substr(0, 100)) + "'");
}

const Builtin& test_named(std::string_view name) {
  if (const Builtin* test = find_builtin(value_tests(), name)) return *test;
  unsupported("the test '" + std::string(name.substr(0, 100)) + "'");
}

bool has_method(const Value& object, std::string_view name) { return find_method(object, name) != nullptr; }

Value call_function(const Function& function, const Arguments& arguments, Rendering& rendering) {
  const Value& subject = function.subject;
  const Builtin* builtin = subject.is<None>() ? find_builtin(global_functions(), function.name)
                                              : find_method(subject, function.name);
  // Python would escape the arguments of these two.
  if (subject.is_html() && (function.name == "replace" || function.name == "join"))
    unsupported("'" + function.name + "' of a string that is marked as safe");
  const Value result = Call::make(*builtin, subject, arguments, rendering);
  return result.is<MarkedText>() && subject.is_html() ? result.as_html() : result;
}

} // namespace fh::language::jinja
