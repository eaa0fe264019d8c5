// Norms of signals [batch, axes..., channels]. Parameters have PyTorch's names.
#pragma once

#include "fh/model/grad.h"
#include "fh/nn/nn.h"

namespace fh {
namespace detail {

/// Holds values whose mean along some axes is 0, and whose variance there is about 1. The statistics have an
/// extent of 1 along those axes.
struct Standardised {
  /// The variance is taken about the mean, in a second pass: one pass loses it when the mean is large.
  constexpr Standardised(const Tensor& x, const Axes& axes, double epsilon)
      : centre(mean(x, axes, keep_axes)), variance(mean(square(x - centre), axes, keep_axes)),
        factor(rsqrt(variance + epsilon)), values((x - centre) * factor) {}

  Tensor centre;
  Tensor variance;
  Tensor factor;
  Tensor values;
};

/// Scales and shifts the columns of standardised rows. The gradients of all three come from the same two
/// sums, which one pass gives. The chain rule would take five, of which some wait for others.
constexpr Tensor scaled_columns(const Tensor& rows, const Standardised& batch, const Tensor& count,
                                const Tensor& weight, const Tensor& bias) {
  return custom_gradient((batch.values * weight) + bias, {rows, weight, bias}, [&](const Tensor& gradient) {
    const Tensor sums = sum(stack({gradient, gradient * batch.values}, 1), 0);
    const Tensor total = at(sums, 0, 0);
    const Tensor along_values = at(sums, 0, 1);
    const Tensor rest = gradient - (total / count) - (batch.values * (along_values / count));
    return Tensors{rest * (batch.factor * weight), along_values, total};
  });
}

} // namespace detail

namespace nn {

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
  const detail::Standardised batch(rows, {0}, options.epsilon);
  const Tensor count = convert(detail::size(x.graph(), rows.extent(0)), rows.dtype());
  track("running_mean", 0, squeeze(batch.centre, 0));
  // The running variance is the unbiased one. A batch of one row, which PyTorch refuses, counts as 0.
  track("running_var", 1, squeeze(batch.variance, 0) * count / maximum(count - 1, 1));
  const Tensor weight = per_channel("weight", 1);
  return named(
      scope, reshape(detail::scaled_columns(rows, batch, count, weight, per_channel("bias", 0)), x.shape()));
}

struct GroupNorm {
  bool is_affine = true; ///< whether there are a "weight" and a "bias" for each channel
  double epsilon = 1e-5;
};

/// This is PyTorch's GroupNorm: each sample's groups of adjacent channels are normalised by themselves.
constexpr Tensor group_norm(const Scope& scope, const Operand& x, int64_t groups,
                            const GroupNorm& options = {}) {
  const Attribution here(x);
  require(x.rank() >= 2 && groups > 0 && x.extent(-1) % groups == 0, "group_norm: ", x.type(),
          " is not [batch, ..., channels] with ", groups, " equal groups of channels");
  const Dim positions = element_count(subshape(x.shape(), 1, x.rank() - 1));
  const Tensor apart =
      reshape(convert(x, widened(x.dtype())), {x.extent(0), positions, groups, x.extent(-1) / groups});
  const Tensor y = reshape(detail::Standardised(apart, {1, 3}, options.epsilon).values, x.shape());
  if (!options.is_affine) return named(scope, y);
  const Tensor scaled = y * scope.parameter("weight", {x.extent(-1)}, Fill::constant(1), y.dtype());
  return named(scope, scaled + scope.parameter("bias", {x.extent(-1)}, Fill::constant(0), y.dtype()));
}

/// This is PyTorch's InstanceNorm1d to InstanceNorm3d, which by default have no parameters.
constexpr Tensor instance_norm(const Scope& scope, const Operand& x,
                               const GroupNorm& options = {.is_affine = false}) {
  const Attribution here(x);
  require(x.rank() >= 3, "instance_norm: needs [batch, axes..., channels], but got ", x.type());
  return group_norm(scope, x, x.extent(-1).value(), options);
}

} // namespace nn
} // namespace fh
