// Convolution along time, over a whole sequence or over one that arrives in pieces.
#pragma once

#include "fh/nn/nn.h"

namespace fh::nn {

struct CausalConvolution {
  bool bias = true;
  /// These are the inputs that came before, as [batch, size - 1, channels]. They are zeros if not set.
  Tensor recent = {};
  /// If set, these taps [channels, size] take the place of the parameter "weight".
  Tensor weight = {};
  /// If set, this is each step's place in its own sequence, as i32[batch, steps]. No tap reaches before that.
  Tensor positions = {};
};

struct Convolved {
  Tensor output;
  Tensor recent; ///< goes into the options for the next piece of the sequence
};

/// Filters each channel of x [batch, steps, channels] over its last `size` steps. This is PyTorch's Conv1d
/// with a group for each channel: "weight" is [channels, 1, size], and its last tap meets the newest input.
constexpr Convolved causal_convolution(const Scope& scope, const Operand& x, int64_t size,
                                       const CausalConvolution& options = {}) {
  const Attribution here(x);
  require(x.rank() == 3 && size > 0,
          "causal_convolution: needs [batch, steps, channels] and a size, but got ", x.type(), " and ", size);
  const Type before = x.type().with_extent(1, size - 1);
  Tensor recent = options.recent;
  if (!recent.is_set()) recent = broadcast(detail::constant(x.graph(), 0, x.dtype()), before.shape);
  require(recent.type() == before, "causal_convolution: the recent inputs must be ", before, ", but are ",
          recent.type());

  const Dim& steps = x.extent(1);
  const DType dtype = widened(x.dtype());
  const Tensor inputs = concat({recent, x}, 1);
  Tensor weight = options.weight;
  if (!weight.is_set())
    weight = squeeze(scope.parameter("weight", {x.extent(2), 1, size}, fan_in_uniform(size), dtype), 1);
  const auto tap = [&](int64_t k) {
    Tensor earlier = convert(slice(inputs, 1, k, steps + k), dtype);
    if (options.positions.is_set())
      earlier = where(unsqueeze(options.positions, -1) >= size - 1 - k, earlier, 0);
    return earlier * at(weight, 1, k);
  };
  Tensor output = tap(0);
  for (int64_t k = 1; k < size; ++k) output = output + tap(k);
  if (options.bias) output = output + scope.parameter("bias", {x.extent(2)}, fan_in_uniform(size), dtype);
  return {named(scope, output), slice(inputs, 1, steps, inputs.extent(1))};
}

} // namespace fh::nn
