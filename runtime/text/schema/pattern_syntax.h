// Reads the regular expressions of `pattern`, which are ECMA-262's, without those parts that need more than
// a finite automaton or a look at the neighbours: back references, lookaround and \b.
#pragma once

#include "runtime/text/schema/automaton.h"

#include <optional>

namespace fh::language::schema {

/// The ranges are in rising order, and neither overlap nor touch.
using CharacterSet = std::vector<CharacterRange>;

struct Expression {
  enum class Form : std::uint8_t { character, sequence, choice, repeat, start, end };

  Form form;
  CharacterSet characters;
  std::vector<Expression> parts; ///< A repeat has one.
  std::size_t least = 0;
  std::optional<std::size_t> most;
};

/// Throws an Error that names what it cannot take.
Expression parse_pattern(std::string_view pattern, Budget& budget);

} // namespace fh::language::schema
