// Deterministic finite automata (DFAs) over Unicode's characters, which stand for sets of strings.
#pragma once

#include "runtime/text/schema/budget.h"

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace fh::language::schema {

struct CharacterRange {
  char32_t first;
  char32_t last;
};

/// Surrogates are left out, so no automaton lets one through, as bytes or as an escape.
inline constexpr std::array<CharacterRange, 2> all_characters = {{{0, 0xD7FF}, {0xE000, 0x10FFFF}}};

struct DfaState {
  struct Edge {
    CharacterRange characters;
    std::uint32_t target;
  };

  std::vector<Edge> edges; ///< They are in rising order, and do not overlap.
  bool accepts = false;
};

/// The first state is the start.
using Dfa = std::vector<DfaState>;

Dfa any_string();
Dfa only_string(std::string_view text, Budget& budget);
Dfa intersection(const Dfa& a, const Dfa& b, Budget& budget);

} // namespace fh::language::schema
