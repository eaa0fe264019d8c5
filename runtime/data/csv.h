// CSV as people save it. docs/data.md lists what is understood.
#pragma once

#include "runtime/support/excerpt.h"

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fh::io {

/// Some columns of a CSV file, as text. The header is the first row that names them all, with whichever
/// delimiter makes it so. The rows above it, the empty ones and a first or last one of totals are passed
/// over.
class CsvTable {
public:
  /// `name` is for messages. Columns are then known by their place in `columns`.
  CsvTable(std::string_view bytes, std::string name, std::vector<std::string> columns);

  const std::string& name() const { return name_; }
  char delimiter() const { return delimiter_; }
  /// The names of all the file's columns.
  const std::vector<std::string>& headings() const { return headings_; }
  size_t rows() const { return lines_.size(); }
  int64_t line(size_t row) const { return lines_[row]; }
  /// A cell's text, without its quotes and the spaces around it.
  std::string_view cell(size_t row, size_t column) const;

  /// A sentence for the user about each row of totals that was passed over.
  const std::vector<std::string>& notes() const { return notes_; }

  /// Throws "NAME, line L, column C ('HEADING'): PROBLEM".
  [[noreturn]] void fail(size_t row, size_t column, const std::string& problem) const;

private:
  bool is_sum_of_others(size_t row, size_t column) const;
  bool holds_totals(size_t row, const std::vector<std::string>& fields) const;
  void drop_totals(const std::vector<std::string>& first, const std::vector<std::string>& last);

  std::string name_;
  std::vector<std::string> columns_;
  std::vector<std::string> headings_;
  std::vector<size_t> places_; // The position of each column within a row of the file.
  char delimiter_ = ',';
  // The limit on a file's size lets these two count in 32 bits.
  std::vector<uint32_t> lines_;
  std::string cells_; // The text of all cells, end to end.
  std::vector<uint32_t> cell_starts_{0};
  std::vector<std::string> notes_;
};

std::string lower_case(std::string_view text);

/// Quotes a text as a CSV field, so that any reader, even a spreadsheet, takes it for text.
std::string csv_text(std::string_view text);

} // namespace fh::io
