// Data-parallel training with an all-reduce, by the entries that `fhc build --mpi` adds. For example, with a
// batch of 10 and 3 ranks, the ranks differentiate 3, 3 and 4 rows, weight their gradients by 0.3, 0.3 and
// 0.4, and sum them. Accumulation of gradients is the same over time: a step takes several batches, one after
// another, and each is weighted by its share of all the rows.
#pragma once

#include "runtime/data/batches.h"
#include "runtime/train/ranks.h"

namespace fh::training {

/// Each rank differentiates its own rows of the batch. All then apply the same mean, so their states stay
/// equal.
class SharedStep {
public:
  /// Throws unless each rank gets enough of a `batch`. `batches` is of the entry `train`.
  SharedStep(const fh_model& model, const Ranks& ranks, Batches& batches, int64_t batch);

  /// `examples` are those of one or more whole batches. Changes no state if a loss or a gradient is not
  /// finite.
  StepFigures take(host::Session& session, std::span<const int64_t> examples);
  /// Whether the mean of the ranks' losses is the loss of the whole batch. Changes no state.
  bool keeps_loss(host::Session& session, std::span<const int64_t> examples);

private:
  void differentiate(host::Session& session, std::span<const int64_t> examples, int32_t first_row);
  /// Calls `use` with this rank's rows of each batch, their place among all, and their share of those.
  void for_each_shard(std::span<const int64_t> examples,
                      const std::function<void(std::span<const int64_t>, size_t, double)>& use) const;
  void average_counts(host::Session& session, std::span<const int64_t> examples);
  void average_shards(host::Session& session, std::span<const int64_t> examples);
  double loss() const;

  const Ranks& ranks_;
  Batches& batches_;
  size_t batch_;
  const fh_entry& gradients_;
  const fh_entry& update_;
  const fh_entry* counting_; ///< null if no loss ignores labels
  /// For each such loss, the mean number of labels that count in a row of the whole batch.
  std::vector<double> counts_;
  /// The losses and the gradients lie end to end, so that each type needs only one all-reduce.
  std::vector<float> floats_;
  std::vector<double> doubles_;
  std::vector<void*> means_;
  host::Sizes whole_sizes_;
  std::vector<host::Tensor> outputs_;
};

} // namespace fh::training
