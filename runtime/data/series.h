// The time series in a CSV file: in order of time, and with the policies for gaps and empty cells applied.
#pragma once

#include "runtime/data/dataset.h"
#include "runtime/data/series_layout.h"

namespace fh::training {

struct Series {
  struct Row {
    int64_t time = 0;
    int64_t line = 0;      // 0 if the row was made to fill a gap
    bool follows = true;   // There is no gap between the row before and this one.
    bool measured = false; // All of its targets come from the file, and none was filled in.
  };

  double value(int64_t row, size_t column) const { return values[row * columns + column]; }
  std::span<const double> row_values(int64_t row) const {
    return std::span(values).subspan(row * columns, columns);
  }

  std::string id;
  size_t columns = 0;
  std::vector<Row> rows;
  std::vector<double> values; // NaN where there is none
  /// The rows from here on have no targets: they tell what is known of the future.
  int64_t end = 0;
};

struct SeriesFile {
  /// Real values must fit `dtype`.
  SeriesFile(const std::filesystem::path& path, const SeriesLayout& layout, fh_dtype dtype, const Note& note);

  std::string name;
  io::Clock clock;            // with no column of times it counts rows, from 1
  int64_t step = 1;           // the commonest time between two rows
  std::vector<Series> series; // These are sorted by id.
};

} // namespace fh::training
