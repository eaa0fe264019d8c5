// How examples are divided among training, validation and test.
#pragma once

#include "runtime/data/dataset.h"

namespace fh::training {

/// The setting `data.split`, where it gives shares or counts and not times.
class Split {
public:
  Split(const Options& options, Kind kind);

  /// Part p is [bounds[p], bounds[p + 1]). `what` is for the message if there are too few: "rows of x.csv".
  using Bounds = std::array<int64_t, 4>;
  Bounds bounds(int64_t total, const std::string& what) const;
  /// The count for training, unless the amounts are shares.
  std::optional<int64_t> training_count() const;
  /// Whether `data.split_by` asks for consecutive rows of the file, or of each series by itself.
  bool goes_by_order() const { return goes_by_order_; }

private:
  std::vector<double> amounts_;
  bool are_counts_ = false;
  bool goes_by_order_;
};

/// Gives the beginning and the end of a part. `query` spans all `total` examples.
std::pair<int64_t, int64_t> stretch_of(Part part, const Split::Bounds& bounds, int64_t total);

/// Deals rows that have no order of time into the parts. The split is shuffled and stratified: each class has
/// the same share of every part, however the file is sorted. It does not depend on `train.seed`, so that runs
/// with different seeds can be compared.
class RowSplit {
public:
  struct Rows {
    int64_t count = 0;
    std::function<int64_t(int64_t row)> class_of;
    std::function<uint64_t(int64_t row)> hash_of; ///< It is empty if no test will ask which rows were seen.
  };

  RowSplit() = default;
  /// `fitted` has the data's fingerprint. For training it gets the hashes of the rows that the model will
  /// see.
  RowSplit(const DataRequest& request, Kind kind, const Rows& rows, Fitted& fitted);

  /// The rows are in the file's order.
  const std::vector<int64_t>& rows(Part part) const { return parts_[static_cast<size_t>(part)]; }

private:
  std::array<std::vector<int64_t>, 4> parts_;
};

} // namespace fh::training
