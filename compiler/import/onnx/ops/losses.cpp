// The losses of classification, over scores [batch, classes, ...].
#include "compiler/import/onnx/call.h"

namespace fh::onnx {
namespace {

Tensor negative_log_likelihood(const Call& c, const Tensor& log_probabilities) {
  const std::optional<int64_t> ignored = c.optional_integer("ignore_index");
  const Tensor counts = ignored ? c[1] != *ignored : c.model().full(c[1].shape(), 1, boolean);
  const Tensor labels = where(counts, c[1], 0);
  const Tensor picked = gather(channels_last(log_probabilities), labels, -1, labels.rank());
  const Tensor weights = where(counts, c.has(2) ? gather(c[2], labels) : full_like(picked, 1), 0);
  const Tensor losses = where(counts, -picked * weights, 0);
  const std::string_view reduction = c.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  return reduction == "sum" ? sum(losses) : sum(losses) / sum(weights);
}

Values softmax_cross_entropy(const Call& c) {
  const Tensor log_probabilities = log_softmax(c[0], 1);
  return {negative_log_likelihood(c, log_probabilities), log_probabilities};
}

} // namespace

Definitions loss_ops() {
  return {
      {"NegativeLogLikelihoodLoss", [](const Call& c) { return negative_log_likelihood(c, c[0]); }},
      {"SoftmaxCrossEntropyLoss", softmax_cross_entropy},
  };
}

} // namespace fh::onnx
