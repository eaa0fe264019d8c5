#pragma once

#include "runtime/data/table_data.h"
#include "runtime/train/predictions.h"

namespace fh::training {

class TablePredictions final : public Predictions {
public:
  /// The arguments must outlive this. The part has at least one row.
  TablePredictions(const TableData& data, Part part, const host::Tensor& prediction);

  /// A row has the likeliest class and each class's probability, or the targets.
  void write_csv(const std::function<void(std::string_view)>& write) const override;
  Scores scores() const override { return layout_.classifies ? class_scores() : target_scores(); }

private:
  double value(int64_t example, size_t output) const;
  size_t likeliest_class(int64_t example) const;
  Cells csv_header() const;
  Scores class_scores() const;
  Scores target_scores() const;

  const TableData& data_;
  const TableLayout& layout_;
  Part part_;
  const host::Tensor& prediction_;
  std::vector<std::string> classes_;
};

} // namespace fh::training
