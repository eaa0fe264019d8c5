// Arithmetic and comparisons, as Python has them.
#pragma once

#include "runtime/text/jinja/budget.h"

namespace fh::language::jinja {

Value apply_unary(std::string_view symbol, const Value& operand);
Value apply_binary(std::string_view symbol, const Value& left, const Value& right, Budget& budget);

/// `symbol` is one of the six comparisons, "in" or "not in".
bool compare(std::string_view symbol, const Value& left, const Value& right, Budget& budget);

/// A number without its fraction.
Integer truncated(const Value& number);

/// The sort is stable in either direction.
std::vector<Dictionary::Entry> sorted_by_key(const std::vector<Dictionary::Entry>& entries, bool descending,
                                             Budget& budget);

} // namespace fh::language::jinja
