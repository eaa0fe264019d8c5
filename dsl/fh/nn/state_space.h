// The selective state-space scan of Mamba-2 (Dao and Gu, 2024). For each head, at each step:
//
//   S = exp(dt a) S + dt x bᵀ        y = S c
//
// Unrolled over a chunk of steps, y is a masked matmul much like attention, plus what the state from before
// the chunk contributes. So only one step for each chunk is sequential, and no gradient of its own is needed.
#pragma once

#include "fh/ops/contractions.h"
#include "fh/ops/scan.h"

namespace fh::nn {

struct StateSpace {
  Tensor dt; ///< [batch, steps, heads]
  Tensor a;  ///< [heads], not positive
  Tensor b;  ///< [batch, steps, groups, N]; head h reads group h / (heads / groups)
  Tensor c;  ///< has the shape of b
  /// The initial state is [batch, heads, P, N], and is zeros if not set.
  Tensor state = {};
  /// This changes only the speed. 1 gives the plain recurrence, which is best for a few steps.
  int64_t chunk = 32;
  /// If set, this is each step's place in its own sequence, as i32[batch, steps]. The state is zeros before
  /// each 0.
  Tensor positions = {};
};

struct Scanned {
  Tensor output; ///< has the shape of the scanned values
  Tensor state;  ///< after the last step
};

} // namespace fh::nn

namespace fh::detail {

/// Holds the logarithms of decays, as running sums from the start of a chunk. A restart of the state is a
/// decay of 0, which has no finite logarithm, so the restarts have a running count of their own.
struct Decays {
  /// `restarts` may be unset. Otherwise it is 1 or 0 for each step, and broadcasts against `log_decay`.
  static constexpr Decays along(int64_t axis, const Tensor& log_decay, const Tensor& restarts) {
    if (!restarts.is_set()) return {cumsum(log_decay, axis), {}};
    return {cumsum(log_decay, axis), cumsum(restarts, axis)};
  }

  template <typename View>
  constexpr Decays viewed(View view) const {
    if (!restarts.is_set()) return {view(logs), {}};
    return {view(logs), view(restarts)};
  }

  constexpr Decays unsqueezed(int64_t axis) const {
    return viewed([=](const Tensor& v) { return unsqueeze(v, axis); });
  }

  /// Gives the decays from the `earlier` steps to these.
  constexpr Decays since(const Decays& earlier) const {
    if (!restarts.is_set()) return {logs - earlier.logs, {}};
    return {logs - earlier.logs, restarts - earlier.restarts};
  }

  constexpr Tensor factors() const {
    if (!restarts.is_set()) return exp(logs);
    return where(restarts == 0, exp(logs), 0);
  }

  /// The last two axes are a step and one that it looks back to. The mask comes before exp, because for a
  /// later step the exponent is positive and may overflow.
  constexpr Tensor causal_factors() const {
    return Decays{where(positions(logs, -1) <= positions(logs, -2), logs, -infinity), restarts}.factors();
  }

  Tensor logs;
  Tensor restarts;
};

/// Gives 1 for each step that begins a sequence, as [batch, steps, 1, 1]; or nothing, without positions.
constexpr Tensor restarts_at(const Tensor& positions, DType dtype) {
  if (!positions.is_set()) return {};
  return unsqueeze(unsqueeze(convert(positions == 0, dtype), -1), -1);
}

/// Holds the scan's inputs, with the heads split into g groups of r. The letters are those of the einsums
/// below.
struct StateSpaceSteps {
  Tensor x;         ///< [b, steps, g, r, p], times dt
  Tensor log_decay; ///< [b, steps, g, r]
  Tensor b;         ///< [b, steps, g, n]
  Tensor c;
  Tensor restarts; ///< [b, steps, 1, 1], or not set
};

constexpr Tensor per_state(const Tensor& per_head) { return unsqueeze(unsqueeze(per_head, -1), -1); }

constexpr nn::Scanned scan_steps(const StateSpaceSteps& in, const Tensor& state) {
  const auto advance = [](const Tensors& old, const Tensors& now) {
    const auto per_group = [](const Tensor& v) { return unsqueeze(unsqueeze(v, 2), 2); };
    const Tensor next = (old[0] * per_state(exp(now[1]))) + (unsqueeze(now[0], -1) * per_group(now[2]));
    return Step{{next}, {sum(next * per_group(now[3]), -1)}};
  };
  Tensors sequences = {in.x, in.log_decay, in.b, in.c};
  if (in.restarts.is_set()) sequences[1] = where(in.restarts == 0, in.log_decay, -infinity);
  if (in.x.extent(1) == 1) {
    for (Tensor& sequence : sequences) sequence = squeeze(sequence, 1);
    const Step only = advance({state}, sequences);
    return {unsqueeze(only.outputs[0], 1), only.carry[0]};
  }
  for (Tensor& sequence : sequences) sequence = swap_axes(sequence, 0, 1);
  const Step last = scan({state}, sequences, advance);
  return {swap_axes(last.outputs[0], 0, 1), last.carry[0]};
}

/// In the einsums, k counts chunks, and t and s are a step within one and a step that it looks back to.
constexpr nn::Scanned scan_chunks(const StateSpaceSteps& in, const Tensor& state, int64_t chunk) {
  const Dim steps = in.x.extent(1);
  const Dim chunks = ceil_div(steps, chunk);
  // A step of zeros leaves the state as it is.
  const auto chunked = [&](Tensor v) {
    if (!v.is_set()) return v;
    if (chunks * chunk != steps) v = pad(v, 1, 0, (chunks * chunk) - steps);
    return unflatten(v, 1, {chunks, chunk});
  };
  const Tensor x = chunked(in.x);
  const Tensor b = chunked(in.b);
  const Tensor c = chunked(in.c);
  const Decays so_far = Decays::along(2, chunked(in.log_decay), chunked(in.restarts));
  const Decays whole = so_far.viewed([&](const Tensor& v) { return at(v, 2, -1); });

  // Both sides share this view, so that their gradients, which nearly cancel, are added to each other first.
  const Decays by_head = so_far.viewed([](const Tensor& v) { return transpose(v, {0, 1, 3, 4, 2}); });
  const Tensor decay = by_head.unsqueezed(-1).since(by_head.unsqueezed(-2)).causal_factors();
  const Tensor weights = unsqueeze(einsum("bktgn,bksgn->bkgts", c, b), 3) * decay;
  const Tensor within = einsum("bkgrts,bksgrp->bktgrp", weights, x);

  const Decays to_end = whole.unsqueezed(2).since(so_far);
  const Tensor gains = einsum("bksgrp,bksgn->kbgrpn", x * unsqueeze(to_end.factors(), -1), b);
  const Decays by_chunk = whole.viewed([](const Tensor& v) { return swap_axes(v, 0, 1); });
  const Step last = scan({state}, {by_chunk.factors(), gains}, [](const Tensors& old, const Tensors& now) {
    return Step{{(old[0] * per_state(now[0])) + now[1]}, {old[0]}};
  });
  const Tensor carried = einsum("bktgn,kbgrpn->bktgrp", c, last.outputs[0]) * unsqueeze(so_far.factors(), -1);

  Tensor output = flatten(within + carried, 1, 2);
  if (output.extent(1) != steps) output = slice(output, 1, 0, steps);
  return {output, last.carry[0]};
}

} // namespace fh::detail

namespace fh::nn {

/// x is [batch, steps, heads, P], of any number of steps.
constexpr Scanned state_space_scan(const Operand& x, const StateSpace& in) {
  const Attribution here(x);
  require(x.rank() == 4 && in.dt.shape() == subshape(x.shape(), 0, 3) && in.a.shape() == Shape{x.extent(2)},
          "state_space_scan: x ", x.type(), ", dt ", in.dt.type(), " and a ", in.a.type(),
          " are not [batch, steps, heads, P], [batch, steps, heads] and [heads]");
  require(in.b.rank() == 4 && in.b.type() == in.c.type() &&
              subshape(in.b.shape(), 0, 2) == subshape(x.shape(), 0, 2),
          "state_space_scan: b ", in.b.type(), " and c ", in.c.type(),
          " are not [batch, steps, groups, N] for x ", x.type());
  const int64_t heads = x.extent(2).value();
  const int64_t groups = in.b.extent(2).value();
  require(groups > 0 && heads % groups == 0, "state_space_scan: ", heads, " heads do not divide into ",
          groups, " groups");
  require(in.chunk > 0, "state_space_scan: a chunk must hold at least one step");

  const Type state_type{x.dtype(), {x.extent(0), heads, x.extent(3), in.b.extent(3)}};
  Tensor state = in.state;
  if (!state.is_set()) state = broadcast(detail::constant(x.graph(), 0, x.dtype()), state_type.shape);
  require(state.type() == state_type, "state_space_scan: the state must be ", state_type, ", but is ",
          state.type());

  const Shape grouped = {groups, heads / groups};
  const detail::StateSpaceSteps steps{unflatten(x * unsqueeze(in.dt, -1), 2, grouped),
                                      unflatten(in.dt * in.a, 2, grouped), in.b, in.c,
                                      detail::restarts_at(in.positions, x.dtype())};
  state = unflatten(state, 1, grouped);
  const int64_t chunk = std::min(in.chunk, x.extent(1).max());
  const Scanned result =
      chunk <= 1 ? detail::scan_steps(steps, state) : detail::scan_chunks(steps, state, chunk);
  return {flatten(result.output, 2, 3), flatten(result.state, 1, 2)};
}

} // namespace fh::nn
