// Brings schemas into disjunctive normal form: `$ref` and `allOf` add to a conjunction, and `anyOf` and
// `enum` split it. For example, `{"type": "string", "anyOf": [A, B]}` becomes
// (a string and A) or (a string and B).
#pragma once

#include "runtime/text/schema/budget.h"
#include "runtime/text/schema/document.h"

#include <compare>

namespace fh::language::schema {

/// A demand on a value: that it fits a schema, or that it equals a constant.
struct Term {
  auto operator<=>(const Term&) const = default;

  const Node* node;
  bool is_constant = false;
};

/// A value must meet all of these. With none, any value will do.
using Conjunction = std::vector<Term>;

/// In the result only a schema's own keywords count, and not those that combine it with others. No term is
/// `true` or `false`, and none comes twice.
std::vector<Conjunction> expand(const Conjunction& terms, const Node& root, Budget& budget);

} // namespace fh::language::schema
