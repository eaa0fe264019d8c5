#pragma once

#include "runtime/text/schema/automaton.h"

#include <optional>

namespace fh::language::schema {

inline constexpr std::int64_t unbounded = INT64_MAX;

/// The least and the most characters of a string, or elements of an array.
struct Lengths {
  std::int64_t least = 0;
  std::int64_t most = unbounded;
};

/// The strings that an automaton accepts, within some lengths. It lets no string start that cannot end: with
/// the pattern ^(a|bbb)$ and at most two characters, b is refused at once.
class StringSet {
public:
  StringSet(Dfa automaton, Lengths lengths, Budget& budget);

  bool is_empty() const { return !can_end(0, 0); }
  /// Gives the state after the first of these characters that may follow `length` others, if any may.
  std::optional<std::uint32_t> next(std::uint32_t state, std::int64_t length,
                                    CharacterRange characters) const;
  bool ends_at(std::uint32_t state, std::int64_t length) const {
    return automaton_[state].accepts && length >= lengths_.least;
  }
  /// Tells whether a further character would change what the bounds on the length allow.
  bool counts_past(std::int64_t length) const {
    return length < lengths_.least || lengths_.most != unbounded;
  }

private:
  bool can_end(std::uint32_t state, std::int64_t length) const;

  Dfa automaton_;
  Lengths lengths_;
  /// Row k has, for each state, the length of the shortest way to an end that takes at least k characters.
  std::vector<std::uint32_t> shortest_;
};

} // namespace fh::language::schema
