// A JSON Schema, compiled to rules that a matcher can follow a byte at a time.
//
// A rule is a list of alternatives, each of one type and with all of its bounds. So
//
//   {"type": ["integer", "null"], "allOf": [{"minimum": 1}, {"anyOf": [{"maximum": 3}, {"const": 9}]}]}
//
// becomes: null, an integer from 1 to 3, or an integer from 9 to 9. Arrays and objects name further rules.
// Every alternative has some value that fits it, so a text that the matcher has let start can also end.
#pragma once

#include "runtime/text/schema/numbers.h"
#include "runtime/text/schema/strings.h"

#include <set>
#include <variant>

namespace fh::language::schema {

using RuleId = std::uint32_t;

/// A literal name of JSON: null, true or false.
struct Word {
  std::string_view spelling;
};

struct ArraySet {
  RuleId element(std::int64_t index) const { return index < std::ssize(first) ? first[index] : rest; }

  std::vector<RuleId> first;
  RuleId rest = 0;
  Lengths lengths;
};

/// The listed properties come in their order, and any others after them.
struct ObjectSet {
  struct Property {
    RuleId key;
    RuleId value;
    bool is_required;
  };

  std::vector<Property> properties;
  std::set<std::string> names;
  RuleId other_key = 0;
  RuleId other_value = 0;
};

using Alternative = std::variant<Word, NumberSet, StringSet, ArraySet, ObjectSet>;
/// A value must fit one of the alternatives, so no value fits an empty rule.
using Rule = std::vector<Alternative>;
/// The first rule is that of the whole value.
using Grammar = std::vector<Rule>;

/// A schema that is malformed, is too large, has a keyword that is not enforced, or admits no value is an
/// Error. `name` is for messages.
Grammar compile_schema(std::string_view text, std::string_view name);
/// This one takes a budget, from which the caller can read what the schema has cost.
Grammar compile_schema(std::string_view text, std::string_view name, Budget& budget);

/// Adds the rules of `part`, and gives the number that its first one then has.
RuleId append(Grammar& grammar, Grammar part);
/// Lets the whole value also be one that fits `part`. No rule of `grammar` may refer to its first.
void add_choice(Grammar& grammar, Grammar part);

/// Removes the alternatives that no finite value fits, such as an object that must hold itself.
void prune(Grammar& grammar, Budget& budget);

} // namespace fh::language::schema
