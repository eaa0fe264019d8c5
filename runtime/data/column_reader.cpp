#include "runtime/data/column_reader.h"

#include "runtime/data/csv_numbers.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace fh::training {

LearntLabels::LearntLabels(std::vector<std::string> in_file)
    : in_file_(std::move(in_file)), is_in_training_(in_file_.size()), numbers_(in_file_.size()) {}

std::vector<std::string> LearntLabels::settle(const Column& column, const Fitted& earlier) {
  std::vector<std::string> labels;
  if (earlier.labels.contains(column.name)) labels = earlier.labels.at(column.name);
  std::map<std::string, int64_t> exact, lowered;
  for (int64_t number = 0; number < std::ssize(labels); ++number) {
    exact.emplace(labels[number], number);
    lowered.emplace(io::lower_case(labels[number]), number);
  }
  for (size_t place = 0; place < in_file_.size(); ++place) {
    const std::string& label = in_file_[place];
    // A spreadsheet turns true into TRUE, so case counts only where the file has both spellings.
    const auto alike = lowered.find(io::lower_case(label));
    if (exact.contains(label)) {
      numbers_[place] = exact.at(label);
    } else if (alike != lowered.end() && !std::ranges::binary_search(in_file_, labels[alike->second])) {
      numbers_[place] = alike->second;
    } else {
      numbers_[place] = is_in_training_[place] ? std::ssize(labels) : -1;
      if (is_in_training_[place]) labels.push_back(label);
    }
  }
  if (std::ssize(labels) > column.categories)
    throw std::runtime_error("the column " + io::excerpt(column.name) + " has " +
                             std::to_string(labels.size()) + " labels, and the model has room for " +
                             std::to_string(column.categories) + "; build it with a larger data.max_labels");
  return labels;
}

std::string label_of_cell(std::string_view cell) {
  const size_t mark = cell.find_first_of(".,");
  const std::string_view decimals = mark == std::string_view::npos ? "" : cell.substr(mark + 1);
  const bool is_whole = (decimals == "0" || decimals == "00") && io::parse_whole_number(cell.substr(0, mark));
  std::string label(is_whole ? cell.substr(0, mark) : cell);
  std::erase(label, '\r');
  std::ranges::replace(label, '\n', ' ');
  return label;
}

bool names_no_class(std::string_view cell) {
  return io::is_missing(cell) && cell != "-" && io::lower_case(cell) != "none";
}

ColumnReader::ColumnReader(const io::CsvTable& table, size_t place, const Column& column, char decimal_mark,
                           fh_dtype dtype)
    : table_(table), place_(place), column_(column), decimal_mark_(decimal_mark),
      largest_(dtype == FH_F64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max()) {
  for (size_t number = 0; number < column.labels.size(); ++number) {
    labels_.emplace(column.labels[number], number);
    labels_in_lower_case_.emplace(io::lower_case(column.labels[number]), number);
  }
  if (!column.learns_labels) return;
  for (size_t row = 0; row < table.rows(); ++row)
    if (const std::string_view cell = table.cell(row, place); !cell.empty())
      labels_.try_emplace(label_of_cell(cell));
  for (size_t count = 0; auto& [label, number] : labels_) number = count++;
}

LearntLabels ColumnReader::found_labels() const {
  std::vector<std::string> found;
  if (column_.learns_labels)
    for (const auto& [label, number] : labels_) found.push_back(label);
  return LearntLabels(std::move(found));
}

double ColumnReader::read_category(size_t row) const {
  const std::string_view cell = table_.cell(row, place_);
  const std::optional<double> number = io::parse_number(cell, decimal_mark_);
  const bool is_whole = number && *number == std::floor(*number) && std::abs(*number) < 1e15;
  if (column_.labels.empty()) {
    if (is_whole && *number >= 0 && *number < static_cast<double>(column_.categories)) return *number;
    fail(row, io::excerpt(cell) + " is not a whole number from 0 to " +
                  std::to_string(column_.categories - 1) + "; without data.categories." + column_.name +
                  " the labels are learnt");
  }
  const auto found =
      labels_in_lower_case_.find(is_whole ? std::to_string(std::llround(*number)) : io::lower_case(cell));
  if (found == labels_in_lower_case_.end())
    fail(row, io::excerpt(cell) + " is not listed in data.categories." + column_.name);
  return static_cast<double>(found->second);
}

double ColumnReader::read(size_t row) const {
  const std::string_view cell = table_.cell(row, place_);
  if (!labels_.empty()) {
    auto label = labels_.find(cell);
    if (label == labels_.end()) label = labels_.find(label_of_cell(cell));
    if (label != labels_.end()) return static_cast<double>(label->second);
  }
  if (io::is_missing(cell)) return std::numeric_limits<double>::quiet_NaN();
  if (column_.categories > 0) return read_category(row);
  const std::optional<double> number = io::parse_number(cell, decimal_mark_);
  if (!number)
    fail(row,
         io::excerpt(cell) + " is not a number with a decimal " + (decimal_mark_ == '.' ? "point" : "comma"));
  if (std::abs(*number) > largest_) fail(row, io::excerpt(cell) + " is too large for f32");
  return *number;
}

std::vector<std::optional<ColumnReader>> column_readers(const io::CsvTable& table,
                                                        std::span<const Column> columns,
                                                        std::optional<char> decimal_mark, fh_dtype dtype,
                                                        bool has_dotted_dates) {
  std::vector<size_t> real_places;
  for (size_t place = 0; const Column& column : columns) {
    if (column.feature) continue;
    if (column.categories == 0) real_places.push_back(place);
    ++place;
  }
  const char mark =
      decimal_mark ? *decimal_mark : io::find_decimal_mark(table, real_places, has_dotted_dates);
  std::vector<std::optional<ColumnReader>> readers(columns.size());
  for (size_t i = 0, place = 0; i < columns.size(); ++i)
    if (!columns[i].feature) readers[i].emplace(table, place++, columns[i], mark, dtype);
  return readers;
}

} // namespace fh::training
