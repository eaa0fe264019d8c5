// Layers of the library that are several ops each: mixtures of experts, triangular solves and recurrences.
#include "tests/random/moves.h"

namespace fh::test {
namespace {

Tensor mixed_by_experts(Draft& draft, Tensor x) {
  x = draft.with_fixed_extent(draft.with_rank(draft.as_wide_float(x), 1, 3), -1);
  require(x.extent(-1).max() > 0 && x.extent(-1).max() <= 130, "the experts would be empty or too large");
  const int64_t experts = 1 + draft.below(6);
  const int64_t chosen = 1 + draft.below(std::min<int64_t>(experts, 3));
  const Scope scope = draft.net / draft.fresh_name();
  const nn::Routing routing = nn::route(scope / "router", x, {experts, chosen, draft.one_in(2)});
  return nn::mixture(scope, x, routing, draft.one_of({4, 7, 16, 33})) * 4;
}

Tensor solved(Draft& draft, Tensor x) {
  x = draft.with_rank(draft.as_wide_float(x), 2, 3);
  const TriangularSolve options{
      .upper = draft.one_in(2), .left = !draft.one_in(3), .unitriangular = draft.one_in(2)};
  const int64_t axis = options.left ? -2 : -1;
  if (x.extent(axis).max() > 20 || x.extent(axis).min() < 1) x = draft.resized(x, axis, 1 + draft.below(9));
  // A dominant diagonal keeps the solution near 1.
  const Tensor small = tanh(draft.operand({x.dtype(), {x.extent(axis), x.extent(axis)}})) * 0.125;
  return solve_triangular(where(positions(small, 0) == positions(small, 1), small + 1, small), x, options);
}

Tensor recalled_by_delta_rule(Draft& draft, Tensor x) {
  x = draft.as_wide_float(x);
  const Dim steps = draft.tokens.max() <= 17 && draft.one_in(2) ? draft.tokens : Dim(1 + draft.below(9));
  const Shape gates = {1 + draft.below(2), steps, 1 + draft.below(2)};
  const Type wide{x.dtype(), joined(gates, {draft.one_of({3, 8, 16})})};
  const Tensor values = draft.fitted(x, wide);
  const Tensor queries = draft.operand(wide);
  // Keys of a length under 1 keep the state bounded.
  const Tensor keys = tanh(draft.operand(wide)) * 0.25;
  const Tensor gate = sigmoid(draft.operand({x.dtype(), gates}));
  const nn::DeltaRule rule{.log_decay = -gate, .beta = gate, .chunk = draft.one_of({1, 1, 4})};
  const nn::Scanned result = nn::gated_delta_rule(queries, keys, values, rule);
  if (draft.one_in(2)) draft.show(result.state);
  return result.output;
}

} // namespace

KindsOfMove layer_moves() {
  return {{2, mixed_by_experts, KindOfMove::product}, {1, solved}, {1, recalled_by_delta_rule}};
}

} // namespace fh::test
