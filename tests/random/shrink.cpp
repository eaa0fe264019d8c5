#include "tests/random/shrink.h"

#include "tests/random/spelling.h"

namespace fh::test {
namespace {

class Shrinker {
public:
  Shrinker(const Recipe& recipe, const std::function<bool(const Case&)>& fails)
      : best_(graph_of(recipe)), fails_(fails), verdicts_{{spelled(best_), true}} {}

  RandomGraph run() && {
    for (int64_t before = -1; before != steps_;) {
      before = steps_;
      drop_moves();
      lower([](Recipe& recipe) -> Choices& { return recipe.setting; });
      for (size_t i = 0; i < moves().size(); ++i)
        lower([i](Recipe& recipe) -> Choices& { return recipe.moves[i].choices; });
    }
    return std::move(best_);
  }

private:
  const std::vector<Move>& moves() const { return best_.recipe.moves; }

  /// Keeps the edit if the graph still fails and has not grown.
  template <typename Edit>
  bool attempt(Edit edit) {
    Recipe recipe = best_.recipe;
    edit(recipe);
    try {
      RandomGraph graph = graph_of(recipe);
      const std::string spelling = spelled(graph);
      if (spelling.size() > spelled(best_).size() + 8) return false;
      const auto [verdict, is_new] = verdicts_.try_emplace(spelling);
      if (is_new) verdict->second = fails_(graph.source);
      if (!verdict->second) return false;
      best_ = std::move(graph);
      ++steps_;
      return true;
    } catch (const ModelError&) {
      return false;
    }
  }

  void drop_moves() {
    for (size_t count = 1; count < moves().size(); ++count)
      attempt([&](Recipe& recipe) {
        recipe.moves.resize(count);
        recipe.moves.back().is_output = true;
      });
    for (size_t i = moves().size(); i-- > 0;) {
      if (moves()[i].is_output) attempt([&](Recipe& recipe) { recipe.moves[i].is_output = false; });
      for (const Fate fate : {Fate::skipped, Fate::cut})
        if (fate < moves()[i].fate) attempt([&](Recipe& recipe) { recipe.moves[i].fate = fate; });
    }
  }

  template <typename Locate>
  void lower(Locate choices_in) {
    for (size_t i = 0; i < choices_in(best_.recipe).size(); ++i) {
      const uint32_t old = choices_in(best_.recipe)[i];
      for (const uint32_t lower : {0U, 1U, old / 2, old - 1})
        if (lower < old && attempt([&](Recipe& recipe) { choices_in(recipe)[i] = lower; })) break;
    }
  }

  RandomGraph best_;
  const std::function<bool(const Case&)>& fails_;
  std::map<std::string, bool> verdicts_;
  int64_t steps_ = 0;
};

} // namespace

RandomGraph shrunk(const Recipe& recipe, const std::function<bool(const Case&)>& fails) {
  return Shrinker(recipe, fails).run();
}

} // namespace fh::test
