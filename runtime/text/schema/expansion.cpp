#include "runtime/text/schema/expansion.h"

#include "runtime/text/schema/keywords.h"

#include <algorithm>

namespace fh::language::schema {
namespace {

struct Goal {
  Term term;
  bool is_choice = false; ///< The node is then an array, of which one element must be met.
  int depth = 0;
};

struct Branch {
  Conjunction met;
  std::vector<Goal> goals;
  std::size_t next = 0; ///< Goals are taken in order, so that properties keep the order of the text.
};

void add_subgoals(const Goal& goal, const Node& root, std::vector<Goal>& goals) {
  constexpr int max_depth = 128;
  const Node& schema = *goal.term.node;
  const int depth = goal.depth + 1;
  if (depth > max_depth)
    schema.fail("a schema refers to itself with no array or object between, or through over " +
                std::to_string(max_depth) + " others");
  if (const Node* reference = schema.find("$ref"))
    goals.push_back({{&resolve(root, *reference)}, false, depth});
  if (const Node* all = schema.find("allOf"))
    for (const Node& part : all->items) goals.push_back({{&part}, false, depth});
  if (const Node* constant = schema.find("const")) goals.push_back({{constant, true}, false, depth});
  if (const Node* any = schema.find("anyOf")) goals.push_back({{any}, true, depth});
  if (const Node* constants = schema.find("enum")) goals.push_back({{constants, true}, true, depth});
}

/// Takes the branch's goals in order, and tells whether the branch is then a finished conjunction. At a
/// choice it adds a copy of the branch to `open` for each option, and gives false.
bool settle(Branch& branch, std::vector<Branch>& open, const Node& root, Budget& budget) {
  while (branch.next < branch.goals.size()) {
    const Goal goal = branch.goals[branch.next++];
    const Node& node = *goal.term.node;
    budget.spend(1 + branch.met.size());
    if (goal.is_choice) {
      for (std::size_t i = node.items.size(); i-- > 0;) {
        budget.keep(branch.goals.size());
        open.emplace_back(branch).goals.push_back(
            {{&node.items[i], goal.term.is_constant}, false, goal.depth});
      }
      return false;
    }
    if (!goal.term.is_constant) {
      budget.keep(node.keys.size());
      check_keywords(node);
      if (node.text == "false") return false;
      if (node.text == "true") continue;
      const std::size_t before = branch.goals.size();
      add_subgoals(goal, root, branch.goals);
      budget.keep(branch.goals.size() - before);
    }
    if (std::ranges::find(branch.met, goal.term) == branch.met.end()) branch.met.push_back(goal.term);
  }
  return true;
}

} // namespace

std::vector<Conjunction> expand(const Conjunction& terms, const Node& root, Budget& budget) {
  std::vector<Branch> open(1);
  for (const Term term : terms) open[0].goals.push_back({term});
  std::vector<Conjunction> conjunctions;
  while (!open.empty()) {
    Branch branch = std::move(open.back());
    open.pop_back();
    if (settle(branch, open, root, budget)) conjunctions.push_back(std::move(branch.met));
  }
  return conjunctions;
}

} // namespace fh::language::schema
