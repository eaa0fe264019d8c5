#pragma once

#include "runtime/text/error.h"

#include <string>

namespace fh::language::schema {

/// Bounds the time and the memory of compiling a schema, in which a short text can ask for an exponential
/// number of alternatives or of an automaton's states.
class Budget {
public:
  static constexpr std::size_t max_steps = std::size_t{1} << 24;

  void spend(std::size_t steps) {
    spent_ += steps;
    if (spent_ > max_steps)
      throw Error("the schema is too complex: compiling it takes over " + std::to_string(max_steps) +
                  " steps");
  }

  /// Pays for something that is kept, so that the steps also bound the memory.
  void keep(std::size_t items = 1) { spend(items * 16); }

  std::size_t spent() const { return spent_; }

private:
  std::size_t spent_ = 0;
};

} // namespace fh::language::schema
