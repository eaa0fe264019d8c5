// The filters, tests, methods and functions that templates can name. Any other is refused by its name.
#pragma once

#include "runtime/text/jinja/call.h"

namespace fh::language::jinja {

// Each table is defined in the .cpp file of the same name.
std::span<const Builtin> scalar_filters();
std::span<const Builtin> sequence_filters();
std::span<const Builtin> value_tests();
std::span<const Builtin> string_methods();
std::span<const Builtin> global_functions();
/// These are the methods of a dictionary, a list or a loop, whichever the value is.
std::span<const Builtin> container_methods(const Value& container);

const Builtin& filter_named(std::string_view name);
const Builtin& test_named(std::string_view name);
bool has_method(const Value& object, std::string_view name);

Value call_function(const Function& function, const Arguments& arguments, Rendering& rendering);

} // namespace fh::language::jinja
