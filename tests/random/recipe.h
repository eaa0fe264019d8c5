// A random graph as data. Any recipe makes a valid graph, so shrinking one is dropping moves and lowering
// numbers.
#pragma once

#include "tests/support/harness/op_case.h"

namespace fh::test {

/// Each picks one of some alternatives, modulo their number. 0 is the simplest, and stands for what is
/// missing.
using Choices = std::vector<uint32_t>;

enum class Fate : uint8_t {
  skipped, ///< the move gives its first operand
  cut,     ///< it gives a new input of its result's type
  kept,
};

/// A move adds some ops to the graph, and one value to the pool that later moves take their operands from.
struct Move {
  size_t kind = 0;
  Choices choices;
  Fate fate = Fate::kept;
  bool is_output = false;
};

struct Recipe {
  Choices setting; ///< the bounds of the sizes, the calls, and the first input
  std::vector<Move> moves;
};

struct RandomGraph {
  Case source;
  std::vector<std::string> input_spellings; ///< in C++
  Recipe recipe;                            ///< with just the choices that were made, each in its range
};

Recipe recipe_from(uint64_t seed);
/// Throws ModelError if the graph has no result.
RandomGraph graph_of(const Recipe& recipe);

} // namespace fh::test
