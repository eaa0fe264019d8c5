// What Jinja's operators, filters, tests, methods and functions do. All else is refused by name.
#pragma once

#include "runtime/text/jinja/value.h"

#include <ctime>
#include <functional>
#include <string>

namespace fh::language::jinja {

Value apply_unary(const std::string& symbol, const Value& operand);
Value apply_binary(const std::string& symbol, const Value& left, const Value& right);
bool compare(const std::string& symbol, const Value& left, const Value& right);

/// `object[key]`, and `object.key` too.
Value item(const Value& object, const Value& key);
Value slice(const Value& object, const Value& start, const Value& stop, const Value& step);

/// Evaluates a call's arguments on demand. That waits until the callee is known, so that an unsupported
/// callee is the error that is reported.
using Arguments = std::function<Value::List()>;

Value apply_filter(const std::string& name, const Value& subject, const Arguments& arguments);
bool apply_test(const std::string& name, const Value& subject, const Arguments& arguments);
Value call_method(const std::string& name, const Value& object, const Arguments& arguments);
Value call_function(const Value& callee, const Arguments& arguments, std::time_t now);

/// Whether transformers gives templates a function of this name.
bool is_function(const std::string& name);

} // namespace fh::language::jinja
