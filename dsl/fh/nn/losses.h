// Losses. Each is one number: a mean over the elements.
#pragma once

#include "fh/ops/reductions.h"

namespace fh {

constexpr Tensor mse(const Operand& prediction, const Tensor& target) {
  const Attribution here(prediction);
  // Broadcasting [n, 1] against [n] would train without complaint, and learn the mean.
  require(prediction.shape() == target.shape(), "mse: the prediction ", prediction.type(), " and the target ",
          target.type(), " differ in shape");
  return mean(square(prediction - target));
}

/// Returns the pinball loss, for a prediction [..., levels] of the quantiles of a target [...].
constexpr Tensor quantile_loss(const Operand& prediction, const Tensor& target, const List<double>& levels) {
  const Attribution here(prediction);
  require(prediction.shape() == joined(target.shape(), {Dim(levels.size())}),
          "quantile_loss: ", prediction.type(), " is not ", levels.size(), " quantiles of the target ",
          target.type());
  Tensors constants;
  for (const double level : levels) {
    require(level > 0 && level < 1, "quantile_loss: a level must lie between 0 and 1");
    constants.push_back(detail::constant(prediction.graph(), level, prediction.dtype()));
  }
  const Tensor level = stack(constants, 0);
  const Tensor error = unsqueeze(target, -1) - prediction;
  return mean(maximum(level * error, (level - 1) * error));
}

/// `cross_entropy` leaves this label out. It is the default of PyTorch's `ignore_index`.
inline constexpr int64_t ignored_label = -100;

/// Returns the cross-entropy in nats of logits [..., classes] against labels [...]. It is the mean over the
/// labels other than `ignored_label`, and NaN if there are none. Any other label out of range is treated like
/// any index.
constexpr Tensor cross_entropy(const Operand& logits, const Tensor& labels) {
  const Attribution here(logits);
  require(is_integer(labels.dtype()) && logits.shape() == joined(labels.shape(), {logits.extent(-1)}),
          "cross_entropy: ", labels.type(), " is not an integer label for each row of ", logits.type());
  const Tensor is_counted = labels != ignored_label;
  const Tensor classes = positions(logits, -1);
  // The label's logit is chosen by a comparison, whose gradient fuses with the softmax's. A gather's gradient
  // would be a scatter.
  const Tensor is_label = classes == unsqueeze(gather(classes, where(is_counted, labels, 0)), -1);
  const Tensor scores = detail::summable(logits);
  const Tensor shifted = scores - stop_gradient(max(scores, -1, keep_axes));
  const Tensor losses = log(sum(exp(shifted), -1)) - sum(where(is_label, shifted, 0), -1);
  // The attribute lets an MPI rank, which has only some rows of a batch, divide by its share of the whole
  // count.
  const Tensor count = detail::add_node(logits.graph(), "convert", {losses.dtype(), {}}, {sum(is_counted)},
                                        "fh.counts_labels");
  return sum(where(is_counted, losses, 0)) / count;
}

} // namespace fh
