#pragma once

#include "runtime/data/table_data.h"
#include "runtime/train/class_predictions.h"

namespace fh::training {

class TablePredictions final : public Predictions {
public:
  /// The arguments must outlive this. The part has at least one row.
  TablePredictions(const TableData& data, Part part, const host::Tensor& prediction);

  /// A row has the likeliest class and each class's probability, or the targets.
  void write_csv(const std::function<void(std::string_view)>& write) const override;
  Scores scores() const override;

private:
  double value(int64_t example, size_t output) const;
  Cells csv_header() const;
  Scores target_scores() const;

  const TableData& data_;
  const TableLayout& layout_;
  Part part_;
  const host::Tensor& prediction_;
  ClassPredictions classes_; ///< It has no class if the targets are numbers.
};

} // namespace fh::training
