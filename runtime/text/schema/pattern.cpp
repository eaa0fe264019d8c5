// Turns a regular expression into a nondeterministic automaton by Thompson's construction, and that into a
// DFA by the subset construction. PCRE2 cannot serve here: it does not tell whether a prefix can still become
// a match within some length, nor intersect two patterns.
#include "runtime/text/schema/pattern.h"

#include "runtime/text/schema/pattern_syntax.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

namespace fh::language::schema {
namespace {

class Nfa {
public:
  Nfa(const Expression& pattern, Budget& budget) : budget_(budget) {
    states_.push_back({.form = Form::sequence});
    after_match_ = add_loop(any_, accepting);
    start_ = add_loop(any_, add(pattern, after_match_));
  }

  Dfa determinised() {
    std::deque<Subset> subsets = {closure({start_}, true, false)};
    // The start state is not in this map, since ^ holds only there, so no other state may merge with it.
    std::map<Subset, std::uint32_t> numbers;
    const auto number_of = [&](const Subset& targets) {
      const auto [found, is_new] = numbers.try_emplace(closure(targets, false, false), subsets.size());
      if (is_new) subsets.push_back(found->first);
      return found->second;
    };
    Dfa dfa;
    while (dfa.size() < subsets.size()) {
      budget_.keep();
      const Subset& subset = subsets[dfa.size()];
      const Subset at_end = closure(subset, dfa.empty(), true);
      dfa.push_back({edges_from(subset, number_of), std::ranges::binary_search(at_end, accepting)});
    }
    return dfa;
  }

private:
  using Form = Expression::Form;
  using Subset = std::vector<std::uint32_t>;

  /// A state reads a character, tests for the start or the end, or moves on freely to all its targets.
  struct State {
    Form form;
    const CharacterSet* characters = nullptr;
    Subset targets;
  };

  static constexpr std::uint32_t accepting = 0;

  std::uint32_t add_state(State state) {
    budget_.keep();
    states_.push_back(std::move(state));
    return states_.size() - 1;
  }

  std::uint32_t add_loop(const Expression& body, std::uint32_t next) {
    const std::uint32_t fork = add_state({Form::choice});
    const std::uint32_t first = add(body, fork);
    states_[fork].targets = {first, next};
    return fork;
  }

  /// Gives the state that matches the expression and then goes on at `next`.
  std::uint32_t add(const Expression& expression, std::uint32_t next) {
    budget_.spend(1);
    if (expression.form == Form::sequence) {
      for (std::size_t i = expression.parts.size(); i-- > 0;) next = add(expression.parts[i], next);
      return next;
    }
    if (expression.form == Form::repeat) return add_repeat(expression, next);
    State state{expression.form, &expression.characters};
    for (const Expression& option : expression.parts) state.targets.push_back(add(option, next));
    if (expression.form != Form::choice) state.targets = {next};
    return add_state(std::move(state));
  }

  std::uint32_t add_repeat(const Expression& loop, std::uint32_t next) {
    const Expression& body = loop.parts[0];
    std::uint32_t first = loop.most ? next : add_loop(body, next);
    for (std::size_t i = loop.least; i < loop.most.value_or(0); ++i)
      first = add_state({Form::choice, nullptr, {add(body, first), next}});
    for (std::size_t i = 0; i < loop.least; ++i) first = add(body, first);
    return first;
  }

  /// Gives the epsilon closure: the states that these reach without reading a character. States that only
  /// lead on to others are left out.
  Subset closure(Subset pending, bool at_start, bool at_end) {
    std::set<std::uint32_t> seen;
    Subset reached;
    while (!pending.empty()) {
      budget_.spend(2);
      const std::uint32_t number = pending.back();
      pending.pop_back();
      // After a match nothing else matters, and forgetting it spares many states.
      if (number == after_match_) return {accepting, states_[number].targets[0]};
      if (!seen.insert(number).second) continue;
      const State& state = states_[number];
      if (state.form == Form::choice || (state.form == Form::start && at_start) ||
          (state.form == Form::end && at_end))
        pending.insert(pending.end(), state.targets.begin(), state.targets.end());
      else if (state.form != Form::start)
        reached.push_back(number);
    }
    std::ranges::sort(reached);
    return reached;
  }

  /// Sweeps over the characters, and starts an edge wherever one of the subset's ranges starts or ends.
  std::vector<DfaState::Edge> edges_from(const Subset& subset, const auto& number_of) {
    std::map<char32_t, Subset> toggles;
    for (const std::uint32_t number : subset)
      if (states_[number].form == Form::character)
        for (const CharacterRange range : *states_[number].characters) {
          budget_.spend(4);
          toggles[range.first].push_back(number);
          toggles[range.last + 1].push_back(number);
        }
    std::vector<DfaState::Edge> edges;
    std::set<std::uint32_t> readers;
    char32_t first = 0;
    for (const auto& [code, toggled] : toggles) {
      Subset targets;
      for (const std::uint32_t reader : readers) targets.push_back(states_[reader].targets[0]);
      budget_.spend(targets.size());
      if (!targets.empty()) edges.push_back({{first, code - 1}, number_of(targets)});
      for (const std::uint32_t number : toggled)
        if (readers.erase(number) == 0) readers.insert(number);
      first = code;
    }
    return edges;
  }

  Budget& budget_;
  Expression any_{Form::character, {all_characters.begin(), all_characters.end()}};
  std::vector<State> states_;
  std::uint32_t after_match_ = 0;
  std::uint32_t start_ = 0;
};

} // namespace

Dfa matching(std::string_view pattern, Budget& budget) {
  const Expression expression = parse_pattern(pattern, budget);
  return Nfa(expression, budget).determinised();
}

} // namespace fh::language::schema
