#include "runtime/data/series.h"

#include "runtime/support/text_file.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace fh::training {
namespace {

using std::to_string;
using Gaps = SeriesLayout::Gaps;
using Missing = SeriesLayout::Missing;
using Rows = std::vector<size_t>;

/// Filling is limited, so that the huge gap of one mistyped year cannot exhaust the memory.
constexpr int64_t max_filled_per_row = 10;

/// The layout's columns, then those of the time, then the id.
std::vector<std::string> headings_of(const SeriesLayout& layout) {
  std::vector<std::string> headings = host::names_of(std::span(layout.columns));
  headings.insert(headings.end(), layout.time.begin(), layout.time.end());
  if (layout.id) headings.push_back(*layout.id);
  return headings;
}

/// How often something happened, and where first.
struct Tally {
  void add(int64_t line) { first_line = count++ == 0 ? line : std::min(first_line, line); }
  std::string text(const std::string& what) const {
    return to_string(count) + " " + what + (count == 1 ? ", at line " : "s, the first at line ") +
           to_string(first_line);
  }

  int64_t count = 0;
  int64_t first_line = 0;
};

class Reader {
public:
  Reader(const std::filesystem::path& path, const SeriesLayout& layout, fh_dtype dtype)
      : layout_(layout), table_(io::read_file(path), path.string(), headings_of(layout)),
        time_column_(layout.columns.size()),
        largest_(dtype == FH_F64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max()) {
    std::vector<size_t> real_columns;
    for (size_t column = 0; column < layout.columns.size(); ++column) {
      const std::vector<std::string>& labels = layout.columns[column].labels;
      if (layout.columns[column].categories == 0) real_columns.push_back(column);
      auto& places = places_of_labels_.emplace_back();
      for (size_t place = 0; place < labels.size(); ++place) places.emplace(labels[place], place);
    }
    decimal_mark_ = layout.decimal_mark ? *layout.decimal_mark : io::find_decimal_mark(table_, real_columns);
    if (!layout.time.empty())
      times_ = io::read_times(table_, time_column_,
                              layout.time.size() == 2 ? std::optional(time_column_ + 1) : std::nullopt,
                              layout.date_style);
  }

  void read_into(SeriesFile& file, const Note& note) {
    const std::map<std::string_view, Rows> groups = group_rows();
    find_step(groups);
    file.clock = times_.clock;
    file.step = step_;
    for (const auto& [id, rows] : groups) file.series.push_back(read_series(id, rows));

    const std::string left_out = "windows that hold one are left out";
    if (gaps_.count > 0)
      note(file.name + " has " + gaps_.text("gap") + "; " +
           (layout_.gaps == Gaps::fill ? "the row before is carried through" : left_out) + " (data.gaps)");
    if (empty_cells_.count > 0)
      note(file.name + " has " + empty_cells_.text("empty cell") + "; " +
           (layout_.missing == Missing::fill ? "the value before is carried forward" : left_out) +
           " (data.missing)");
  }

private:
  std::map<std::string_view, Rows> group_rows() {
    std::map<std::string_view, Rows> groups;
    const size_t id_column = time_column_ + layout_.time.size();
    for (size_t row = 0; row < table_.rows(); ++row) {
      const std::string_view id = layout_.id ? table_.cell(row, id_column) : "";
      if (layout_.id && id.empty()) table_.fail(row, id_column, "the row names no series");
      Rows& rows = groups[id];
      rows.push_back(row);
      if (layout_.time.empty()) times_.values.push_back(std::ssize(rows));
    }
    const auto time_of = [&](size_t row) { return times_.values[row]; };
    for (auto& [id, rows] : groups) {
      // Rows of the same time keep the order in which they happened.
      const bool newest_first = time_of(rows.front()) > time_of(rows.back());
      std::ranges::sort(rows, std::less(),
                        [&](size_t row) { return std::pair(time_of(row), newest_first ? ~row : row); });
    }
    return groups;
  }

  void find_step(const std::map<std::string_view, Rows>& groups) {
    std::map<int64_t, int64_t> counts;
    for (const auto& [id, rows] : groups)
      for (size_t i = 1; i < rows.size(); ++i) {
        const int64_t time = times_.values[rows[i]], step = time - times_.values[rows[i - 1]];
        if (step > 0)
          ++counts[step];
        else if (layout_.gaps != Gaps::ignore)
          table_.fail(rows[i], time_column_,
                      "line " + to_string(table_.line(rows[i - 1])) + " has the time " +
                          times_.clock.text(time) +
                          R"( too; see data.time, data.series for several series, or data.gaps = "ignore")");
      }
    if (!counts.empty())
      step_ = std::ranges::max_element(counts, std::less(), [](const auto& entry) {
                return entry.second;
              })->first;
  }

  double read_category(size_t row, size_t column) const {
    const std::string_view cell = table_.cell(row, column);
    const SeriesLayout::Column& kind = layout_.columns[column];
    // A spreadsheet may write 3 as 3.0, and true as TRUE.
    const std::optional<double> number = io::parse_number(cell, decimal_mark_);
    const bool is_whole = number && *number == std::floor(*number) && std::abs(*number) < 1e15;
    if (kind.labels.empty()) {
      if (is_whole && *number >= 0 && *number < static_cast<double>(kind.categories)) return *number;
      table_.fail(row, column,
                  io::excerpt(cell) + " is not a whole number from 0 to " + to_string(kind.categories - 1) +
                      "; data.categories." + kind.name + " may list the values instead");
    }
    const auto& places = places_of_labels_[column];
    const auto found = places.find(is_whole ? to_string(std::llround(*number)) : io::lower_case(cell));
    if (found == places.end())
      table_.fail(row, column, io::excerpt(cell) + " is not listed in data.categories." + kind.name);
    return static_cast<double>(found->second);
  }

  double read_value(size_t row, size_t column) const {
    const std::string_view cell = table_.cell(row, column);
    if (const auto label = places_of_labels_[column].find(cell); label != places_of_labels_[column].end())
      return static_cast<double>(label->second);
    if (io::is_missing(cell)) return std::numeric_limits<double>::quiet_NaN();
    if (layout_.columns[column].categories > 0) return read_category(row, column);
    const std::optional<double> number = io::parse_number(cell, decimal_mark_);
    if (!number)
      table_.fail(row, column,
                  io::excerpt(cell) + " is not a number with a decimal " +
                      (decimal_mark_ == '.' ? "point" : "comma"));
    if (std::abs(*number) > largest_) table_.fail(row, column, io::excerpt(cell) + " is too large for f32");
    return *number;
  }

  /// Applies the policy for gaps between the end of the series and `row`. It returns whether `row` then
  /// follows without a gap.
  bool bridge_gap(Series& series, size_t row) {
    if (series.rows.empty() || layout_.gaps == Gaps::ignore) return true;
    const int64_t before = series.rows.back().time, time = times_.values[row];
    const double exact_steps = static_cast<double>(time - before) / static_cast<double>(step_);
    const int64_t steps = std::llround(exact_steps);
    const bool is_regular = steps > 0 && std::abs(exact_steps - static_cast<double>(steps)) < 0.01;
    if (is_regular && steps == 1) return true;

    gaps_.add(table_.line(row));
    if (layout_.gaps == Gaps::skip) return false;
    const std::string gap =
        "the time goes from " + times_.clock.text(before) + " to " + times_.clock.text(time);
    if (layout_.gaps == Gaps::refuse) table_.fail(row, time_column_, gap + R"(, and data.gaps is "refuse")");
    if (!is_regular) table_.fail(row, time_column_, gap + ", which is no whole number of steps to fill");
    filled_rows_ += steps - 1;
    if (filled_rows_ > max_filled_per_row * static_cast<int64_t>(table_.rows()))
      table_.fail(row, time_column_,
                  gap + ", and filling the gaps would make over ten rows for each in the file");
    for (int64_t i = 1; i < steps; ++i) add_filled_row(series, before + i * step_);
    return true;
  }

  /// Appends a copy of the last row. Only a column that holds the hour gets a new value.
  void add_filled_row(Series& series, int64_t time) const {
    constexpr int64_t day = io::Clock::day;
    const int64_t hour = (time % day + day) % day / (day / 24);
    for (size_t column = 0; column < series.columns; ++column) {
      const SeriesLayout::Column& kind = layout_.columns[column];
      const bool is_hour = layout_.time.size() == 2 && kind.name == layout_.time[1] && kind.labels.empty() &&
                           (kind.categories == 0 || hour < kind.categories);
      series.values.push_back(is_hour ? static_cast<double>(hour)
                                      : series.value(std::ssize(series.rows) - 1, column));
    }
    series.rows.push_back({.time = time});
  }

  double in_place_of_empty_cell(const Series& series, size_t row, size_t column) {
    if (layout_.missing == Missing::refuse)
      table_.fail(row, column,
                  R"(the cell has no value; give it one, or set data.missing to "skip" or "fill")");
    empty_cells_.add(table_.line(row));
    const bool carries = layout_.missing == Missing::fill && !series.rows.empty();
    return carries ? series.value(std::ssize(series.rows) - 1, column)
                   : std::numeric_limits<double>::quiet_NaN();
  }

  bool has_a_target(size_t row) const {
    for (size_t column = 0; column < layout_.targets; ++column)
      if (!io::is_missing(table_.cell(row, column))) return true;
    return false;
  }

  Series read_series(std::string_view id, const Rows& rows) {
    size_t past_rows = rows.size();
    while (past_rows > 0 && !has_a_target(rows[past_rows - 1])) --past_rows;
    if (past_rows == 0) table_.fail(rows[0], 0, "the series has no value here or in any other row");

    Series series{.id = std::string(id), .columns = layout_.columns.size()};
    for (size_t i = 0; i < rows.size(); ++i) {
      const size_t row = rows[i];
      Series::Row added{times_.values[row], table_.line(row), bridge_gap(series, row), true};
      for (size_t column = 0; column < series.columns; ++column) {
        const double value = read_value(row, column);
        const bool is_empty = std::isnan(value);
        if (is_empty && column < layout_.targets) added.measured = false;
        series.values.push_back(is_empty && i < past_rows ? in_place_of_empty_cell(series, row, column)
                                                          : value);
      }
      series.rows.push_back(added);
      if (i < past_rows) series.end = std::ssize(series.rows);
    }
    return series;
  }

  const SeriesLayout& layout_;
  io::CsvTable table_;
  size_t time_column_;
  double largest_;
  char decimal_mark_ = '.';
  std::vector<std::map<std::string_view, size_t>> places_of_labels_;
  io::Times times_;
  int64_t step_ = 1;
  int64_t filled_rows_ = 0;
  Tally gaps_;
  Tally empty_cells_;
};

} // namespace

SeriesFile::SeriesFile(const std::filesystem::path& path, const SeriesLayout& layout, fh_dtype dtype,
                       const Note& note)
    : name(path) {
  Reader(path, layout, dtype).read_into(*this, note);
}

} // namespace fh::training
