// Reverse-mode gradients. `grad` only marks the request; a pass of the compiler derives the backward graph.
#pragma once

#include "fh/core/regions.h"
#include "fh/model/model.h"

namespace fh {

/// Returns the gradient of one number with respect to each of `with_respect_to`, which may be any float
/// tensors.
constexpr Tensors grad(const Operand& loss, const Tensors& with_respect_to) {
  const Attribution here(loss);
  const Tensors operands = joined(Tensors{loss}, with_respect_to);
  return detail::add_compound("grad", operands, rules::grad(detail::types_of(operands)));
}

constexpr Tensor grad(const Operand& loss, const Tensor& with_respect_to) {
  return grad(loss, Tensors{with_respect_to})[0];
}

struct Gradient {
  Parameter parameter;
  Tensor value;
};
using Gradients = List<Gradient>;

constexpr Gradients grad(const Operand& loss, const Parameters& parameters) {
  Tensors stored;
  for (const Parameter& parameter : parameters) stored.push_back(parameter);
  const Tensors values = grad(loss, stored);
  Gradients gradients;
  for (size_t i = 0; i < values.size(); ++i) gradients.push_back({parameters[i], values[i]});
  return gradients;
}

/// Returns `result`, with a gradient of the caller's own. `rule(gradient of the result)` returns the gradient
/// of each of `inputs`, and nothing flows back in any other way.
template <typename Rule>
constexpr Tensor custom_gradient(const Operand& result, const Tensors& inputs, Rule rule) {
  Tensors arguments;
  {
    const Attribution here(result);
    arguments = detail::open_body(result.graph(), {result.type()});
  }
  const Tensors gradients = rule(arguments[0]);
  const Attribution here(result);
  const Tensors operands = joined(Tensors{result}, inputs);
  const Type type = rules::custom_gradient(detail::types_of(operands), detail::types_of(gradients));
  return detail::add_compound("custom_gradient", operands, {type}, {}, arguments, gradients)[0];
}

/// Returns `block(input)`. A backward pass computes the block's inner values again, so that they need not be
/// kept.
template <typename Block>
constexpr Tensor recompute(const Operand& input, Block block) {
  const Tensor result = block(Tensor(input));
  const Attribution here(input);
  return detail::add_node(input.graph(), "recompute", result.type(), {result, input});
}

} // namespace fh
