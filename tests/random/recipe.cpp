#include "tests/random/recipe.h"

#include "tests/random/moves.h"

#include <random>

namespace fh::test {
namespace {

/// Plays a recipe with every input that it asks for, to learn which of them matter.
struct Rehearsal {
  explicit Rehearsal(const Recipe& recipe)
      : draft(net, recipe,
              [this](const Input& input, const std::string& spelling) {
                const Tensor value = net.entry.input(text(asked.size()), input.type.dtype, input.type.shape);
                asked.push_back({input, spelling, value});
                return value;
              }),
        results(draft.play()) {
    for (const detail::Named& write : model.declarations().entries[0].writes) results.push_back(write.value);
  }

  struct Asked {
    Input input;
    std::string spelling;
    Tensor value;
  };

  Model model;
  Net net{model.root(), model, model.entry("main")};
  std::vector<Asked> asked;
  Draft draft;
  Tensors results;
};

/// Lists each kind of move in proportion to its chance of being drawn. Each graph favours a few kinds, since
/// faults hide where similar ops meet.
std::vector<size_t> urn_of_kinds(std::mt19937_64& random) {
  std::vector<size_t> urn;
  for (size_t kind = 0; kind < kinds_of_move().size(); ++kind)
    urn.insert(urn.end(), kinds_of_move()[kind].weight * (random() % 6 == 0 ? size_t{10} : 1), kind);
  return urn;
}

} // namespace

const KindsOfMove& kinds_of_move() {
  static const KindsOfMove all = [] {
    KindsOfMove kinds;
    for (const auto group : {element_moves, view_moves, sum_moves, signal_moves, layer_moves, flow_moves})
      std::ranges::copy(group(), std::back_inserter(kinds));
    return kinds;
  }();
  return all;
}

Recipe recipe_from(uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto choices = [&] {
    Choices drawn(128);
    for (uint32_t& choice : drawn) choice = random() >> 32;
    return drawn;
  };
  Recipe recipe{choices(), {}};
  const std::vector<size_t> urn = urn_of_kinds(random);
  const auto add = [&](std::optional<KindOfMove::Part> part) {
    size_t kind = urn[random() % urn.size()];
    while (part && kinds_of_move()[kind].part != part) kind = urn[random() % urn.size()];
    recipe.moves.push_back({.kind = kind, .choices = choices()});
  };
  // Most fusion is around products, and several passes work on backward graphs alone.
  const bool ends_in_gradients = random() % 3 == 0;
  const uint64_t most = random() % 16 == 0 ? 20 : 6;
  if (random() % 4 == 0) add(KindOfMove::product);
  for (uint64_t count = 2 + (random() % (ends_in_gradients ? most / 2 : most)); count > 0; --count) add({});
  if (ends_in_gradients) add(KindOfMove::gradient);

  const Rehearsal rehearsal(recipe);
  for (size_t i = 0; i < recipe.moves.size(); ++i)
    recipe.moves[i].is_output = !rehearsal.draft.is_used(i) || random() % 8 == 0;
  recipe.moves.back().is_output = true;
  return recipe;
}

RandomGraph graph_of(const Recipe& recipe) {
  const Rehearsal rehearsal(recipe);
  require(!rehearsal.results.empty(), "the graph has no result");
  const std::vector<bool> is_needed = ancestors_of(rehearsal.results);

  std::vector<Input> inputs;
  std::vector<std::string> spellings;
  std::vector<std::optional<size_t>> places;
  for (const auto& [input, spelling, value] : rehearsal.asked) {
    places.push_back(is_needed[value.id()] ? std::optional(inputs.size()) : std::nullopt);
    if (!places.back()) continue;
    inputs.push_back(input);
    spellings.push_back(spelling);
  }

  const auto body = [recipe, places](const Net& net) {
    size_t next = 0;
    return Draft(net, recipe,
                 [&](const Input& input, const std::string&) {
                   // An input that the rehearsal refused has no place, and must be refused here too.
                   Model().entry("trial").input("x", input.type.dtype, input.type.shape);
                   if (const std::optional<size_t> place = places[next++])
                     return net.model.declarations().entries[0].inputs[*place].value;
                   // Nothing needs it, so the entry need not have it. The moves must still see an input.
                   return detail::add_node(net.graph(), "input", input.type);
                 })
        .play();
  };
  const Options options{.calls = rehearsal.draft.calls(), .has_two_entries = rehearsal.draft.has_two_entries};
  return {{"random", inputs, body, options}, spellings, rehearsal.draft.played()};
}

} // namespace fh::test
