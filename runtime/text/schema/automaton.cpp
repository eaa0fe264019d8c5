#include "runtime/text/schema/automaton.h"

#include "runtime/text/unicode.h"

#include <map>

namespace fh::language::schema {

Dfa any_string() { return {{{{all_characters[0], 0}, {all_characters[1], 0}}, true}}; }

Dfa only_string(std::string_view text, Budget& budget) {
  Dfa chain;
  while (!text.empty()) {
    budget.keep();
    const Character next = first_character(text);
    chain.push_back({{{{next.code, next.code}, static_cast<std::uint32_t>(chain.size() + 1)}}});
    text.remove_prefix(next.length);
  }
  chain.push_back({.accepts = true});
  return chain;
}

/// This is the product construction, on the pairs of states that can be reached.
Dfa intersection(const Dfa& a, const Dfa& b, Budget& budget) {
  using Pair = std::pair<std::uint32_t, std::uint32_t>;
  std::vector<Pair> pairs = {{0, 0}};
  std::map<Pair, std::uint32_t> numbers = {{pairs[0], 0}};
  Dfa product;
  while (product.size() < pairs.size()) {
    const DfaState& left = a[pairs[product.size()].first];
    const DfaState& right = b[pairs[product.size()].second];
    budget.keep();
    budget.spend(2 * (left.edges.size() + right.edges.size()));
    DfaState& state = product.emplace_back(DfaState{.accepts = left.accepts && right.accepts});
    for (auto x = left.edges.begin(), y = right.edges.begin();
         x != left.edges.end() && y != right.edges.end();) {
      const CharacterRange both = {std::max(x->characters.first, y->characters.first),
                                   std::min(x->characters.last, y->characters.last)};
      if (both.first <= both.last) {
        const auto [found, is_new] = numbers.try_emplace({x->target, y->target}, pairs.size());
        if (is_new) pairs.push_back(found->first);
        state.edges.push_back({both, found->second});
      }
      ++(x->characters.last < y->characters.last ? x : y);
    }
  }
  return product;
}

} // namespace fh::language::schema
