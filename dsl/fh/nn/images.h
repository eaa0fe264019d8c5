// Layers over images [batch, rows, columns, channels]. The channels come last, so that a pixel is a row of a
// matmul. Parameters have PyTorch's names and layouts all the same.
#pragma once

#include "fh/nn/nn.h"
#include "fh/ops/indexing.h"

#include <limits>

namespace fh {

/// A window is a square of pixels that moves over an image, which is padded on all four sides.
struct Window2d {
  int64_t size;
  int64_t stride = 1;
  int64_t padding = 0;
};

/// Returns the pixels under each position of the window, as [batch, rows, columns, size, size, channels].
constexpr Tensor patches(const Operand& x, const Window2d& window, const Literal& outside = 0) {
  const Attribution here(x);
  require(x.rank() == 4, "patches: needs [batch, rows, columns, channels], but got ", x.type());
  require(window.padding >= 0, "patches: the padding is ", window.padding, ", below 0");
  Tensor padded = x;
  if (window.padding > 0)
    for (const int64_t axis : {1, 2}) padded = pad(padded, axis, window.padding, window.padding, outside);
  const Tensor squares =
      windows(windows(padded, 1, window.size, window.stride), 2, window.size, window.stride);
  return transpose(squares, {0, 1, 2, 4, 5, 3});
}

constexpr Tensor max_pool2d(const Operand& x, const Window2d& window) {
  const Attribution here(x);
  require(window.padding < window.size, "max_pool2d: a window of ", window.size,
          " would lie wholly in a padding of ", window.padding);
  return max(patches(x, window, -std::numeric_limits<double>::infinity()), {3, 4});
}

/// The padding counts as zeros, as it does by default in PyTorch.
constexpr Tensor average_pool2d(const Operand& x, const Window2d& window) {
  const Attribution here(x);
  return mean(patches(x, window), {3, 4});
}

namespace nn {

/// This is PyTorch's Conv2d, whose "weight" is [channels, inputs, size, size].
constexpr Tensor conv2d(const Scope& scope, const Operand& x, int64_t channels, const Window2d& window,
                        Linear options = {}) {
  const Attribution here(x);
  const Tensor rows = flatten(patches(x, window), 3);
  const Fill fill = fan_in_uniform(rows.extent(-1).value());
  const DType dtype = widened(x.dtype());
  const Tensor weight = scope.parameter("weight", {channels, x.extent(-1), window.size, window.size},
                                        options.fill.value_or(fill), dtype);
  const Tensor product = contract(rows, flatten(transpose(weight, {0, 2, 3, 1}), 1));
  return named(scope, options.bias ? product + scope.parameter("bias", {channels}, fill, dtype) : product);
}

/// This is PyTorch's batch norm after `eval()`, with the channels last. It uses the running statistics, and
/// does not change them.
constexpr Tensor frozen_batch_norm(const Scope& scope, const Operand& x, double epsilon = 1e-5) {
  const Attribution here(x);
  const Tensor wide = convert(x, widened(x.dtype()));
  const auto per_channel = [&](const Text& name, double initial) {
    return scope.parameter(name, {x.extent(-1)}, Fill::constant(initial), wide.dtype());
  };
  const Tensor centred = wide - per_channel("running_mean", 0);
  const Tensor factor = rsqrt(per_channel("running_var", 1) + epsilon);
  for (const char* statistic : {"running_mean", "running_var"}) (scope / statistic).freeze();
  const Tensor scaled = centred * (factor * per_channel("weight", 1));
  return named(scope, scaled + per_channel("bias", 0));
}

struct BatchNorm {
  std::optional<Entry> writer = {}; ///< the entry that updates the running statistics, if any
  double momentum = 0.1;
  double epsilon = 1e-5;
};

/// This is PyTorch's batch norm in training, with the channels last. It uses the statistics of the batch, and
/// shares its parameters with a `frozen_batch_norm` of the same scope.
constexpr Tensor batch_norm(const Scope& scope, const Operand& x, const BatchNorm& options = {}) {
  const Attribution here(x);
  require(x.rank() >= 2, "batch_norm: needs [batch, ..., channels], but got ", x.type());
  const Tensor rows = flatten(convert(x, widened(x.dtype())), 0, -2);
  const auto per_channel = [&](const Text& name, double initial) {
    return scope.parameter(name, {x.extent(-1)}, Fill::constant(initial), rows.dtype());
  };
  const auto track = [&](const Text& name, double initial, const Tensor& latest) {
    const Tensor running = per_channel(name, initial);
    (scope / name).freeze();
    if (options.writer) options.writer->write(running, running + (options.momentum * (latest - running)));
  };
  const Tensor batch_mean = mean(rows, 0);
  const Tensor variance = mean(square(rows - batch_mean), 0);
  const Tensor count = convert(detail::size(x.graph(), rows.extent(0)), rows.dtype());
  track("running_mean", 0, batch_mean);
  // The running variance is the unbiased one. A batch of one row, which PyTorch refuses, counts as 0.
  track("running_var", 1, variance * count / maximum(count - 1, 1));
  const Tensor scaled = (rows - batch_mean) * (rsqrt(variance + options.epsilon) * per_channel("weight", 1));
  return named(scope, reshape(scaled + per_channel("bias", 0), x.shape()));
}

} // namespace nn
} // namespace fh
