// A mixture of experts: a router sends each token to a few of many feed-forward blocks.
//
// An expert's matmul is a `contract` with matrices that `gather` picks from a stack. The compiler never
// stores those: it reads them where they lie, and multiplies together the rows that choose the same one.
#pragma once

#include "fh/nn/nn.h"

namespace fh::nn {

struct Routing {
  int64_t experts; ///< how many there are to choose from
  Tensor chosen;   ///< i32[..., k]
  Tensor weights;  ///< [..., k]
};

struct Router {
  int64_t experts;
  int64_t chosen;
  bool renormalises = true; ///< The chosen weights add up to 1, as if the softmax came after the choice.
  bool bias = false;
};

/// Scores the experts with "weight" [experts, width], and takes the best. The weight is never quantized,
/// since it is small and a slight error would change the choice.
constexpr Routing route(const Scope& scope, const Operand& x, Router router) {
  const Attribution here(x);
  require(router.chosen >= 1 && router.chosen <= router.experts, "route: cannot choose ", router.chosen,
          " of ", router.experts, " experts");
  const int64_t width = x.extent(-1).value();
  const Fill fill = fan_in_uniform(width);
  const DType dtype = widened(x.dtype());
  Tensor scores =
      contract(x, scope.parameter_kept(Quantizing::never, "weight", {router.experts, width}, fill, dtype));
  scores = with_adapter(scope, x, scores, Adapting::only_by_name);
  if (router.bias) scores = scores + scope.parameter("bias", {router.experts}, fill, dtype);
  const TopK best = top_k(scores, router.chosen);
  return {router.experts, best.indices,
          router.renormalises ? softmax(best.values)
                              : gather(softmax(scores), best.indices, -1, x.rank() - 1)};
}

/// Multiplies each row by the transposed matrix that it has chosen from "weight" [experts, width, inputs],
/// and adds its row of "bias" if asked. `x` is [..., k, inputs], or [..., 1, inputs] to serve all k choices.
constexpr Tensor expert_linear(const Scope& scope, const Operand& x, const Routing& routing, int64_t width,
                               Linear options = {}) {
  const Attribution here(x);
  const int64_t inputs = x.extent(-1).value();
  const Fill fill = fan_in_uniform(inputs);
  const DType dtype = widened(x.dtype());
  const Tensor stack = scope.parameter_kept(Quantizing::as_stack, "weight", {routing.experts, width, inputs},
                                            options.fill.value_or(fill), dtype);
  const Tensor rows = broadcast(x, joined(routing.chosen.shape(), Shape{inputs}));
  Tensor product = contract(rows, gather(stack, routing.chosen));
  if (scope.is_targeted(Adapting::only_by_name)) {
    const detail::Factors factors(scope, {routing.experts}, x, product);
    const Tensor low = contract(rows, gather(factors.down, routing.chosen)) * factors.scale;
    product = product + contract(low, gather(factors.up, routing.chosen));
  }
  if (!options.bias) return named(scope, product);
  const Tensor biases =
      scope.parameter_kept(Quantizing::never, "bias", {routing.experts, width}, fill, dtype);
  return named(scope, product + gather(biases, routing.chosen));
}

/// Gives the weighted sum of the chosen experts' gated blocks, whose stacks are "gate_proj", "up_proj" and
/// "down_proj". `combine(gate, up)` makes the input of the last from the results of the first two.
template <typename Combine>
constexpr Tensor mixture(const Scope& scope, const Operand& x, const Routing& routing, int64_t hidden,
                         Linear options, Combine combine) {
  const Attribution here(x);
  const Tensor rows = broadcast(unsqueeze(x, -2), joined(routing.chosen.shape(), Shape{x.extent(-1)}));
  const Tensor gate = expert_linear(scope / "gate_proj", rows, routing, hidden, options);
  const Tensor up = expert_linear(scope / "up_proj", rows, routing, hidden, options);
  const Tensor results =
      expert_linear(scope / "down_proj", combine(gate, up), routing, x.extent(-1).value(), options);
  return named(scope, sum(results * unsqueeze(routing.weights, -1), -2));
}

/// These experts are SwiGLU blocks without biases.
constexpr Tensor mixture(const Scope& scope, const Operand& x, const Routing& routing, int64_t hidden) {
  return mixture(scope, x, routing, hidden, {},
                 [](const Tensor& gate, const Tensor& up) { return silu(gate) * up; });
}

} // namespace fh::nn
