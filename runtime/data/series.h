// The time series in a CSV file: in order of time, and with the policies for gaps and empty cells applied.
#pragma once

#include "runtime/data/column_reader.h"
#include "runtime/data/csv_times.h"
#include "runtime/data/series_layout.h"
#include "runtime/data/summer_time.h"

#include <memory>

namespace fh::training {

struct Series {
  struct Row : io::Moment {
    /// Whether the file has the row, or stands for it by leaving it out, as with `gaps = "zero"`.
    bool is_given() const { return line > 0 || measured; }

    bool follows = true;   // There is no gap between the row before and this one.
    bool measured = false; // All of its targets come from the file, and none was carried forward.
    int32_t line = 0;      // 0 if the file does not have the row
  };

  double value(int64_t row, size_t column) const { return values[row * columns + column]; }
  std::span<const double> row_values(int64_t row) const {
    return std::span(values).subspan(row * columns, columns);
  }
  /// Its id as one text.
  std::string name() const;
  /// The time that follows the last row.
  io::Moment next_time() const;
  /// Appends a row that the file does not have. It gets the values that follow from its time, and otherwise
  /// those of the row before.
  void append_row(io::Moment time, const SeriesLayout& layout);

  std::vector<std::string> id; // a cell for each column of ids
  size_t columns = 0;
  std::vector<Row> rows;
  /// NaN stands for no value. A label that is learnt has its place among the file's labels.
  std::vector<double> values;
  /// The rows from here on have no targets: they tell what is known of the future.
  int64_t end = 0;
  Zone zone;
  std::shared_ptr<const Calendar> calendar; ///< the file's, with the days on which this series is closed
};

/// Collects the series that cannot be used, so that one bad series does not stop the others.
class Omissions {
public:
  void add(const Series& series, std::string reason) {
    omitted_.emplace_back(series.name(), std::move(reason));
  }
  /// Names each, as in "series 'a' is not forecast: REASON". Throws with a reason if no series is `left`.
  void report(const std::string& consequence, size_t left, const Note& note) const;

private:
  std::vector<std::pair<std::string, std::string>> omitted_;
};

struct SeriesFile {
  /// Real values must fit `dtype`. `trained` is the calendar of the model that the file is for.
  SeriesFile(const std::filesystem::path& path, const SeriesLayout& layout, fh_dtype dtype, const Note& note,
             const std::optional<Calendar>& trained = {});

  std::string name;
  io::Clock clock; // with no column of times it counts rows, from 1
  Calendar calendar;
  std::vector<Series> series;       // These are sorted by id.
  std::vector<LearntLabels> labels; // for each column
  std::string fingerprint;
};

} // namespace fh::training
