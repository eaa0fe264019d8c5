// The gated delta rule (Yang, Kautz and Hatamizadeh, 2024), a linear attention whose state S maps keys to
// values. At each step a head lets S decay, and then corrects what S recalls for the key:
//
//   S = exp(g) S        S = S + k (beta (v - Sᵀ k))ᵀ        y = Sᵀ q
//
// Within a chunk of steps, each correction depends on the earlier ones through a triangular system. Solving
// that turns the chunk into matmuls, and a backward pass keeps one state for each chunk, not for each step.
#pragma once

#include "fh/nn/state_space.h"
#include "fh/nn/triangular_solve.h"

namespace fh::nn {

struct DeltaRule {
  Tensor log_decay; ///< g, as [batch, steps, heads]; not positive
  Tensor beta;      ///< has the shape of g
  /// The initial state is [batch, heads, K, V], and is zeros if not set.
  Tensor state = {};
  /// 1 gives the plain recurrence, which adds in one order however a sequence is cut into calls.
  int64_t chunk = 1;
  Tensor positions = {}; ///< as in StateSpace
};

} // namespace fh::nn

namespace fh::detail {

/// `in` holds q, k, v, g and beta. The last two have a last axis of extent 1.
constexpr nn::Scanned delta_steps(Tensors in, const Tensor& state, const Tensor& restarts) {
  in[3] = Decays{in[3], restarts}.factors();
  for (Tensor& sequence : in) sequence = swap_axes(sequence, 0, 1);
  const Step last = scan({state}, in, [](const Tensors& old, const Tensors& now) {
    const Tensor key = unsqueeze(now[1], -1);
    const Tensor correction = (now[2] - (sum(old[0] * key, -2) * now[3])) * now[4];
    const Tensor next = (old[0] * unsqueeze(now[3], -1)) + (key * unsqueeze(correction, -2));
    return Step{{next}, {sum(next * unsqueeze(now[0], -1), -2)}};
  });
  return {swap_axes(last.outputs[0], 0, 1), last.carry[0]};
}

constexpr nn::Scanned delta_chunks(Tensors in, const Tensor& state, Tensor restarts, int64_t chunk) {
  const Dim steps = in[0].extent(1);
  const Dim chunks = ceil_div(steps, chunk);
  // Each becomes [chunks, batch, heads, chunk, width]. A step of zeros leaves the state as it is.
  const auto chunked = [&](Tensor sequence) {
    if (chunks * chunk != steps) sequence = pad(sequence, 1, 0, (chunks * chunk) - steps);
    return transpose(unflatten(sequence, 1, {chunks, chunk}), {1, 0, 3, 2, 4});
  };
  for (Tensor& sequence : in) sequence = chunked(sequence);
  if (restarts.is_set()) restarts = chunked(restarts);
  const Tensor queries = in[0];
  const Tensor keys = in[1];
  const Tensor beta = in[4];
  const Decays so_far = Decays::along(-2, in[3], restarts);
  const Decays whole = so_far.viewed([&](const Tensor& v) { return slice(v, -2, chunk - 1, chunk); });
  const Tensor decay =
      so_far.since(so_far.viewed([](const Tensor& v) { return swap_axes(v, -1, -2); })).causal_factors();
  const Tensor kept = so_far.factors();

  // The corrections are `fresh - recalled S` for the state S from before the chunk.
  const Tensor solved = solve_triangular(contract(keys, keys) * decay * beta,
                                         concat({in[2], keys * kept}, -1) * beta, {.unitriangular = true});
  const Tensors parts = split(solved, -1, {in[2].extent(-1), keys.extent(-1)});
  const Tensors sequences = {parts[0], parts[1], swap_axes(keys * whole.since(so_far).factors(), -1, -2),
                             whole.factors()};
  const Step last = scan({state}, sequences, [](const Tensors& old, const Tensors& now) {
    const Tensor corrections = now[0] - matmul(now[1], old[0]);
    return Step{{(old[0] * now[3]) + matmul(now[2], corrections)}, {old[0], corrections}};
  });
  const Tensor results =
      matmul(queries * kept, last.outputs[0]) + matmul(contract(queries, keys) * decay, last.outputs[1]);

  Tensor output = flatten(transpose(results, {1, 0, 3, 2, 4}), 1, 2);
  if (output.extent(1) != steps) output = slice(output, 1, 0, steps);
  return {output, last.carry[0]};
}

} // namespace fh::detail

namespace fh::nn {

/// Queries and keys [batch, steps, heads, K] and values [batch, steps, heads, V] give an output that is
/// shaped like the values.
constexpr Scanned gated_delta_rule(const Operand& queries, const Tensor& keys, const Tensor& values,
                                   const DeltaRule& in) {
  const Attribution here(queries);
  require(queries.rank() == 4 && keys.type() == queries.type() && values.rank() == 4 &&
              values.type() == keys.type().with_extent(3, values.extent(3)),
          "gated_delta_rule: the queries ", queries.type(), ", keys ", keys.type(), " and values ",
          values.type(), " are not [batch, steps, heads, K] twice and [batch, steps, heads, V]");
  const Type gates{keys.dtype(), subshape(keys.shape(), 0, 3)};
  require(in.log_decay.type() == gates && in.beta.type() == gates, "gated_delta_rule: the decay ",
          in.log_decay.type(), " and beta ", in.beta.type(), " must both be ", gates);
  require(in.chunk > 0, "gated_delta_rule: a chunk must hold at least one step");

  const Type state_type{keys.dtype(), {keys.extent(0), keys.extent(2), keys.extent(3), values.extent(3)}};
  Tensor state = in.state;
  if (!state.is_set())
    state = broadcast(detail::constant(queries.graph(), 0, keys.dtype()), state_type.shape);
  require(state.type() == state_type, "gated_delta_rule: the state must be ", state_type, ", but is ",
          state.type());

  const Tensors sequences = {queries, keys, values, unsqueeze(in.log_decay, -1), unsqueeze(in.beta, -1)};
  const int64_t chunk = std::min(in.chunk, keys.extent(1).max());
  const Tensor restarts = detail::restarts_at(in.positions, keys.dtype());
  return chunk <= 1 ? detail::delta_steps(sequences, state, restarts)
                    : detail::delta_chunks(sequences, state, restarts, chunk);
}

} // namespace fh::nn
