#pragma once

#include "runtime/data/dataset.h"
#include "runtime/session/session.h"

namespace fh::training {

/// The example at `position` in an endless sequence that goes through all `count` of them again and again,
/// each time in another order. It depends on nothing but the arguments.
int64_t shuffled_example(uint64_t seed, int64_t position, int64_t count);

/// The outputs of a step of training, of which a model may lack the last two.
struct StepFigures {
  double loss = 0;
  std::optional<double> rate;
  std::optional<double> gradient_norm;
};
StepFigures figures_among(std::span<const host::Tensor> outputs);

std::vector<void*> places_of(std::span<host::Tensor> outputs);

/// Calls an entry on examples from a dataset, which must outlive this.
class Batches {
public:
  /// Throws unless the data fits the entry.
  Batches(const fh_model& model, const fh_entry& entry, const Dataset& data);

  int64_t min_rows() const { return min_rows_; }
  int64_t max_rows() const { return max_rows_; }

  /// A batch that is too small for the entry is filled up with its first example.
  void call(host::Session& session, Part part, std::span<const int64_t> examples);
  /// The figures that the last call gave.
  StepFigures figures() const { return figures_among(outputs_); }
  /// Fills the inputs for such a call without making it. The pointers are valid until a batch has another
  /// size.
  std::vector<const void*> fill(Part part, std::span<const int64_t> examples);
  const host::Sizes& sizes_for(int64_t rows);

  /// One of several processes that each take a subset of the batches. `sum` adds up numbers over them all.
  struct Share {
    int number;
    int count;
    std::function<void(std::span<double>)> sum;
  };
  /// The `loss` of the entry `evaluate` for all the examples of a part, as if they were one batch.
  double mean_loss(host::Session& session, Part part, const Share& share = {0, 1, nullptr});
  /// Each output for all the examples of a part; with `only`, just that one.
  std::vector<host::Tensor> outputs_for(host::Session& session, Part part,
                                        std::optional<std::string_view> only = {});

private:
  void resize(int64_t rows);
  /// The means over a part of an entry's scalar outputs, each of which must be a mean over the rows. The
  /// entry takes `further` after the inputs that the data fills.
  std::vector<double> means_of(host::Session& session, const fh_entry& entry, std::span<const double> further,
                               Part part, const Share& share);
  std::vector<int64_t> batch_from(Part part, int64_t first) const;

  const fh_model& model_;
  const fh_entry& entry_;
  const Dataset& data_;
  int64_t min_rows_ = 1;
  int64_t max_rows_ = 1;
  int64_t rows_ = 0;
  host::Sizes sizes_;
  std::vector<host::Tensor> inputs_;
  std::vector<host::Tensor> outputs_;
};

/// Throws unless the entry has the output `loss`, a float of one element.
void require_loss(const fh_model& model, const fh_entry& entry);

} // namespace fh::training
