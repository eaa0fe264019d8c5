#include "runtime/train/shared_step.h"

#include "runtime/support/reals.h"

#include <cmath>
#include <utility>

namespace fh::training {

using namespace host;

namespace {

template <typename Real>
void add_weighted(const std::vector<Real>& values, double weight, std::vector<Real>& sums) {
  sums.resize(values.size());
  for (size_t i = 0; i < values.size(); ++i) sums[i] += values[i] * static_cast<Real>(weight);
}

} // namespace

SharedStep::SharedStep(const fh_model& model, const Ranks& ranks, Batches& batches, int64_t batch)
    : ranks_(ranks), batches_(batches), batch_(batch), gradients_(require_entry(model, "train.gradients")),
      update_(require_entry(model, "train.update")), counting_(find_named(entries_of(model), "train.counts")),
      counts_(counting_ != nullptr ? counting_->output_count : 0), whole_sizes_(batches.sizes_for(batch)) {
  if (batch / ranks.count() < batches.min_rows())
    throw std::runtime_error("a batch of " + std::to_string(batch) + " is too small for " +
                             std::to_string(ranks.count()) + " ranks, as each needs at least " +
                             std::to_string(batches.min_rows()) + "; raise train.batch, or start fewer");
  std::vector<size_t> starts;
  size_t float_count = 0, double_count = 0;
  for (const fh_tensor& mean : outputs_of(gradients_)) {
    if (dtype_of(mean) != FH_F32 && dtype_of(mean) != FH_F64)
      throw std::runtime_error("'" + std::string(mean.name) + "' is " + type_text(mean) +
                               ", but only f32 and f64 are averaged over ranks or batches");
    size_t& count = dtype_of(mean) == FH_F32 ? float_count : double_count;
    starts.push_back(std::exchange(count, count + io::element_count(shape_of(mean))));
  }
  floats_.resize(float_count);
  doubles_.resize(double_count);
  for (size_t i = 0; i < starts.size(); ++i)
    means_.push_back(dtype_of(gradients_.outputs[i]) == FH_F32
                         ? static_cast<void*>(floats_.data() + starts[i])
                         : doubles_.data() + starts[i]);
  for (const fh_tensor& output : outputs_of(update_)) outputs_.emplace_back(output, whole_sizes_);
}

void SharedStep::differentiate(Session& session, std::span<const int64_t> examples, int32_t first_row) {
  std::vector<const void*> inputs = batches_.fill(Part::training, examples);
  inputs.push_back(&first_row);
  for (const double& count : counts_) inputs.push_back(&count);
  session.call(gradients_, batches_.sizes_for(std::ssize(examples)), inputs, means_);
}

void SharedStep::for_each_shard(
    std::span<const int64_t> examples,
    const std::function<void(std::span<const int64_t>, size_t, double)>& use) const {
  const size_t within = batch_ * ranks_.rank() / ranks_.count();
  const size_t rows = (batch_ * (ranks_.rank() + 1) / ranks_.count()) - within;
  for (size_t first = within; first < examples.size(); first += batch_)
    use(examples.subspan(first, rows), first,
        static_cast<double>(rows) / static_cast<double>(examples.size()));
}

void SharedStep::average_counts(Session& session, std::span<const int64_t> examples) {
  if (counting_ == nullptr) return;
  std::vector<void*> outputs;
  outputs.reserve(counts_.size());
  for (double& count : counts_) outputs.push_back(&count);
  std::vector<double> sums;
  for_each_shard(examples, [&](std::span<const int64_t> shard, size_t, double weight) {
    const std::vector<const void*> inputs = batches_.fill(Part::training, shard);
    session.call(*counting_, batches_.sizes_for(std::ssize(shard)), inputs, outputs);
    add_weighted(counts_, weight, sums);
  });
  ranks_.sum(sums);
  counts_ = std::move(sums);
}

void SharedStep::average_shards(Session& session, std::span<const int64_t> examples) {
  average_counts(session, examples);
  std::vector<float> float_sums;
  std::vector<double> double_sums;
  for_each_shard(examples, [&](std::span<const int64_t> shard, size_t first, double weight) {
    differentiate(session, shard, static_cast<int32_t>(first));
    add_weighted(floats_, weight, float_sums);
    add_weighted(doubles_, weight, double_sums);
  });
  std::ranges::copy(float_sums, floats_.begin());
  std::ranges::copy(double_sums, doubles_.begin());
  ranks_.sum(floats_);
  ranks_.sum(doubles_);
}

/// The loss is the first output of the entry that computes the gradients.
double SharedStep::loss() const {
  return dtype_of(gradients_.outputs[0]) == FH_F32 ? floats_[0] : doubles_[0];
}

StepFigures SharedStep::take(Session& session, std::span<const int64_t> examples) {
  average_shards(session, examples);
  // The update would refuse an input that is not finite, so such a value is returned as the norm, for the
  // caller to report.
  if (const int64_t at = fh_find_not_finite(floats_.data(), FH_F32, std::ssize(floats_)); at >= 0)
    return {.loss = loss(), .gradient_norm = floats_[at]};
  if (const int64_t at = fh_find_not_finite(doubles_.data(), FH_F64, std::ssize(doubles_)); at >= 0)
    return {.loss = loss(), .gradient_norm = doubles_[at]};

  session.call(update_, whole_sizes_, std::vector<const void*>(means_.begin(), means_.end()),
               places_of(outputs_));
  return figures_among(outputs_);
}

bool SharedStep::keeps_loss(Session& session, std::span<const int64_t> examples) {
  examples = examples.first(batch_);
  average_shards(session, examples);
  const double mean = loss();
  differentiate(session, examples, 0);
  return !std::isfinite(loss()) || std::abs(mean - loss()) <= 1e-4 * std::abs(loss());
}

} // namespace fh::training
