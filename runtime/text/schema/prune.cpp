// This is the usual search for a grammar's productive rules. It starts with none, and adds each rule of which
// some alternative needs only those that are known, until no more come.
#include "runtime/text/overloaded.h"
#include "runtime/text/schema/grammar.h"

#include <algorithm>

namespace fh::language::schema {
namespace {

class ProductiveRules {
public:
  ProductiveRules(const Grammar& grammar, Budget& budget) : budget_(budget), known_(grammar.size()) {
    for (bool has_grown = true; has_grown;) {
      has_grown = false;
      // A rule mostly names later ones, so going backward takes fewer rounds.
      for (std::size_t id = grammar.size(); id-- > 0;) {
        budget.spend(1);
        if (known_[id] ||
            std::ranges::none_of(grammar[id], [&](const Alternative& one) { return has_value(one); }))
          continue;
        known_[id] = true;
        has_grown = true;
      }
    }
  }

  /// Gives the length of the longest array whose elements all have a value.
  std::int64_t longest(const ArraySet& array) const {
    budget_.spend(array.first.size());
    const auto barren = std::ranges::find_if(array.first, [&](RuleId id) { return !known_[id]; });
    if (barren == array.first.end() && known_[array.rest]) return array.lengths.most;
    return std::min<std::int64_t>(array.lengths.most, barren - array.first.begin());
  }

  bool has_value(const Alternative& alternative) const {
    budget_.spend(1);
    const auto can_have = [&](const ObjectSet::Property& property) {
      budget_.spend(1);
      return !property.is_required || known_[property.value];
    };
    return std::visit(
        Overloaded{[](const Word&) { return true; },
                   [](const NumberSet& numbers) { return !numbers.is_empty(); },
                   [](const StringSet& strings) { return !strings.is_empty(); },
                   [&](const ArraySet& array) { return longest(array) >= array.lengths.least; },
                   [&](const ObjectSet& object) { return std::ranges::all_of(object.properties, can_have); }},
        alternative);
  }

private:
  Budget& budget_;
  std::vector<bool> known_;
};

} // namespace

void prune(Grammar& grammar, Budget& budget) {
  const ProductiveRules productive(grammar, budget);
  for (Rule& rule : grammar) {
    std::erase_if(rule, [&](const Alternative& alternative) { return !productive.has_value(alternative); });
    for (Alternative& alternative : rule)
      if (auto* array = std::get_if<ArraySet>(&alternative)) array->lengths.most = productive.longest(*array);
  }
}

} // namespace fh::language::schema
