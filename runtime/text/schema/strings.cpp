#include "runtime/text/schema/strings.h"

#include <algorithm>

namespace fh::language::schema {
namespace {

constexpr std::uint32_t no_way = UINT32_MAX;

/// Searches breadth first, backward from the states that accept.
std::vector<std::uint32_t> distances_to_end(const Dfa& automaton) {
  std::vector<std::vector<std::uint32_t>> sources(automaton.size());
  std::vector<std::uint32_t> distances(automaton.size(), no_way);
  std::vector<std::uint32_t> queue;
  for (std::uint32_t state = 0; state < automaton.size(); ++state) {
    for (const DfaState::Edge& edge : automaton[state].edges) sources[edge.target].push_back(state);
    if (!automaton[state].accepts) continue;
    distances[state] = 0;
    queue.push_back(state);
  }
  for (std::size_t i = 0; i < queue.size(); ++i)
    for (const std::uint32_t source : sources[queue[i]])
      if (distances[source] == no_way) {
        distances[source] = distances[queue[i]] + 1;
        queue.push_back(source);
      }
  return distances;
}

} // namespace

StringSet::StringSet(Dfa automaton, Lengths lengths, Budget& budget)
    : automaton_(std::move(automaton)), lengths_(lengths), shortest_(distances_to_end(automaton_)) {
  for (std::int64_t row = 0; row < lengths.least; ++row)
    for (const DfaState& state : automaton_) {
      budget.spend(1 + state.edges.size());
      std::uint32_t best = no_way;
      for (const DfaState::Edge& edge : state.edges)
        best = std::min(best, shortest_[(row * automaton_.size()) + edge.target]);
      shortest_.push_back(best == no_way ? no_way : best + 1);
    }
}

bool StringSet::can_end(std::uint32_t state, std::int64_t length) const {
  const std::int64_t missing = std::max<std::int64_t>(lengths_.least - length, 0);
  const std::uint32_t further = shortest_[(missing * automaton_.size()) + state];
  return further != no_way && length + further <= lengths_.most;
}

std::optional<std::uint32_t> StringSet::next(std::uint32_t state, std::int64_t length,
                                             CharacterRange characters) const {
  const std::vector<DfaState::Edge>& edges = automaton_[state].edges;
  const auto is_before = [&](const DfaState::Edge& edge) { return edge.characters.last < characters.first; };
  for (auto edge = std::ranges::partition_point(edges, is_before);
       edge != edges.end() && edge->characters.first <= characters.last; ++edge)
    if (can_end(edge->target, length + 1)) return edge->target;
  return std::nullopt;
}

} // namespace fh::language::schema
