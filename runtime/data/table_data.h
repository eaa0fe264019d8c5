#pragma once

#include "runtime/data/column_reader.h"
#include "runtime/data/split.h"
#include "runtime/data/table_layout.h"

namespace fh::training {

/// The rows of a CSV file, each of which is an example. A query needs no columns of answers.
class TableData final : public Dataset {
public:
  explicit TableData(const DataRequest& request);

  int64_t count(Part part) const override { return std::ssize(split_.rows(part)); }
  io::Shape row_shape(const fh_tensor& input) const override;
  void write(Part part, int64_t example, const fh_tensor& input, std::span<std::byte> row) const override;
  std::optional<io::Shape> prediction_shape() const override;
  InputSpreads spreads() const override;

  const TableLayout& layout() const { return layout_; }
  /// The names of the classes, by their numbers.
  std::vector<std::string> classes() const;
  /// An example's cells of `data.id`, or without those its row's number in the file, from 1.
  std::vector<std::string> id_of(Part part, int64_t example) const;
  /// An example's target, or its class's number, which is -1 for a class that the model lacks.
  double answer(Part part, int64_t example, size_t index) const;
  std::string class_name(Part part, int64_t example) const;

private:
  void read(const DataRequest& request);
  void settle_labels(const DataRequest& request);
  void mention_unknown_labels(size_t column, const Note& note) const;
  void find_baseline();
  void check_empty_cells(const DataRequest& request) const;
  uint64_t hash_of(int64_t row) const;
  double cell(int64_t row, size_t column) const { return values_[row * width_ + column]; }
  /// A category's number for the model, or -1 if the cell is empty or its label unknown.
  int64_t number_of(int64_t row, size_t column) const;

  TableLayout layout_;
  size_t width_;               ///< the columns that are read
  std::vector<double> values_; ///< as ColumnReader gives them
  std::vector<int64_t> file_rows_;
  std::vector<std::string> ids_;
  std::vector<LearntLabels> labels_;
  RowSplit split_;
};

} // namespace fh::training
