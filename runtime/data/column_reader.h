// Turns the cells of a column into numbers.
#pragma once

#include "runtime/data/csv.h"
#include "runtime/data/csv_layout.h"
#include "runtime/data/fitted.h"

namespace fh::training {

/// The labels of a column whose labels are learnt. Its cells are first numbered among the file's own labels,
/// since which of those the model gets depends on the split, and the split on the rows.
class LearntLabels {
public:
  LearntLabels() = default;
  explicit LearntLabels(std::vector<std::string> in_file);

  /// The arguments are places among the file's labels.
  const std::string& text_of(double place) const { return in_file_[static_cast<size_t>(place)]; }
  void meet_in_training(double place) { is_in_training_[static_cast<size_t>(place)] = true; }
  /// Gives the model's number for the label, or -1 if it has none. `settle` must have been called.
  int64_t number_of(double place) const { return numbers_[static_cast<size_t>(place)]; }

  const std::vector<std::string>& in_file() const { return in_file_; }

  /// Gives the model's labels: those that `earlier` has, and then any others that training meets. Throws if
  /// the model has no room for them all.
  std::vector<std::string> settle(const Column& column, const Fitted& earlier);

private:
  std::vector<std::string> in_file_;
  std::vector<bool> is_in_training_;
  std::vector<int64_t> numbers_;
};

/// A cell as a label. A spreadsheet may write 3 as 3.0, and a label holds no line break.
std::string label_of_cell(std::string_view cell);
/// Whether a cell names no class. "None" is a class like any other.
bool names_no_class(std::string_view cell);

class ColumnReader {
public:
  /// `place` is the column's in the table. Real values must fit `dtype`. The arguments must outlive this.
  ColumnReader(const io::CsvTable& table, size_t place, const Column& column, char decimal_mark,
               fh_dtype dtype);

  /// Gives NaN for a cell with no value, and throws for one that the column cannot have.
  double read(size_t row) const;
  [[noreturn]] void fail(size_t row, const std::string& problem) const { table_.fail(row, place_, problem); }
  LearntLabels found_labels() const;

private:
  double read_category(size_t row) const;

  const io::CsvTable& table_;
  size_t place_;
  const Column& column_;
  char decimal_mark_;
  double largest_;
  std::map<std::string, size_t, std::less<>> labels_;
  std::map<std::string, size_t> labels_in_lower_case_;
};

/// Makes a reader for each column, of which those from the file must be the table's first. Calendar features
/// get none.
std::vector<std::optional<ColumnReader>> column_readers(const io::CsvTable& table,
                                                        std::span<const Column> columns,
                                                        std::optional<char> decimal_mark, fh_dtype dtype,
                                                        bool has_dotted_dates = false);

} // namespace fh::training
