// One layer of PyTorch's LSTM or GRU, over [batch, steps, inputs]. The inputs of all steps are projected in
// one matmul, so the scan holds only the recurrent part.
#pragma once

#include "fh/nn/nn.h"
#include "fh/ops/scan.h"

namespace fh::nn {

/// Each is [batch, width]; one that is not set starts as zeros. A GRU has no cell.
struct Hidden {
  Tensor hidden = {};
  Tensor cell = {};
};

struct Recurrent {
  Hidden initial = {};
  int64_t layer = 0; ///< names the parameters, as in "weight_ih_l0"
};

struct Unrolled {
  Tensor output; ///< [batch, steps, width]
  Hidden last;
};

} // namespace fh::nn

namespace fh::detail {

struct Gates {
  Tensor from_input; ///< [steps, batch, gates * width], with its bias
  Tensor weight;     ///< multiplies the hidden state
  Tensor bias;
};

constexpr Gates gates(const Scope& scope, const Tensor& x, int64_t count, int64_t width, int64_t layer) {
  require(x.rank() == 3 && width > 0, "a recurrent layer needs [batch, steps, inputs] and a width, but got ",
          x.type(), " and ", width);
  const auto parameter = [&](const char* name, const Shape& shape) {
    return scope.parameter(text(name, "_l", layer), shape, fan_in_uniform(width), widened(x.dtype()));
  };
  const Tensor input_weight = parameter("weight_ih", {count * width, x.extent(2)});
  const Tensor weight = parameter("weight_hh", {count * width, width});
  const Tensor from_input =
      contract(swap_axes(x, 0, 1), input_weight) + parameter("bias_ih", {count * width});
  return {from_input, weight, parameter("bias_hh", {count * width})};
}

constexpr Tensor initial_state(const Tensor& given, const Tensor& x, int64_t width) {
  const Type type{widened(x.dtype()), {x.extent(0), width}};
  if (!given.is_set()) return broadcast(constant(x.graph(), 0, type.dtype), type.shape);
  require(given.type() == type, "the initial state must be ", type, ", but is ", given.type());
  return given;
}

} // namespace fh::detail

namespace fh::nn {

constexpr Unrolled lstm(const Scope& scope, const Operand& x, int64_t width, const Recurrent& options = {}) {
  const Attribution here(x);
  const detail::Gates gates = detail::gates(scope, x, 4, width, options.layer);
  const Tensors initial = {detail::initial_state(options.initial.hidden, x, width),
                           detail::initial_state(options.initial.cell, x, width)};
  const Step last =
      scan(initial, {gates.from_input + gates.bias}, [&](const Tensors& old, const Tensors& now) {
        // The gates are in the order input, forget, candidate, output.
        const Tensors gate = split(now[0] + contract(old[0], gates.weight), -1, {width, width, width, width});
        const Tensor cell = (sigmoid(gate[1]) * old[1]) + (sigmoid(gate[0]) * tanh(gate[2]));
        const Tensor hidden = sigmoid(gate[3]) * tanh(cell);
        return Step{{hidden, cell}, {hidden}};
      });
  return {named(scope, swap_axes(last.outputs[0], 0, 1)), {last.carry[0], last.carry[1]}};
}

constexpr Unrolled gru(const Scope& scope, const Operand& x, int64_t width, const Recurrent& options = {}) {
  const Attribution here(x);
  require(!options.initial.cell.is_set(), "gru: has no cell state");
  const detail::Gates gates = detail::gates(scope, x, 3, width, options.layer);
  const Tensors initial = {detail::initial_state(options.initial.hidden, x, width)};
  const Step last = scan(initial, {gates.from_input}, [&](const Tensors& old, const Tensors& now) {
    // The gates are in the order reset, update, candidate.
    const Tensors input = split(now[0], -1, {width, width, width});
    const Tensors recalled = split(contract(old[0], gates.weight) + gates.bias, -1, {width, width, width});
    const Tensor candidate = tanh(input[2] + (sigmoid(input[0] + recalled[0]) * recalled[2]));
    const Tensor hidden = candidate + (sigmoid(input[1] + recalled[1]) * (old[0] - candidate));
    return Step{{hidden}, {hidden}};
  });
  return {named(scope, swap_axes(last.outputs[0], 0, 1)), {last.carry[0]}};
}

} // namespace fh::nn
