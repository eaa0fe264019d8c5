#pragma once

#include "runtime/data/csv_layout.h"
#include "runtime/data/split.h"
#include "runtime/data/time_fields.h"

namespace fh::training {

/// What the settings under `data.` say about time series. The targets are the first columns.
struct SeriesLayout : CsvLayout {
  explicit SeriesLayout(const Options& options);

  /// The rows that go into an input, counted from the first one forecast. A static input has one.
  struct Rows {
    int64_t first = 0;
    int64_t count = 0;
  };
  Rows rows_of(const Input& input) const;
  /// Whether a forecast needs rows of the file for the future.
  bool looks_ahead() const;
  /// The names of the columns that come from the file, then those of the time, then those of the id.
  std::vector<std::string> headings() const;

  enum class Gaps : uint8_t { skip, refuse, fill, ignore, zero };
  enum class Missing : uint8_t { refuse, skip, fill };

  size_t targets = 0;
  int64_t history = 0;
  int64_t horizon = 0;
  std::vector<double> quantiles;

  std::vector<std::string> time; ///< no column, one, or a date and a time of day
  Gaps gaps;
  Missing missing;
  /// The settings ask for an error at a gap or an empty cell, so a bad series is not merely left out.
  bool is_strict;
  io::DateStyle date_style;
  bool is_evenly_spaced;
  std::set<std::chrono::sys_days> holidays;

  /// `data.split` gives amounts, or else the times at which validation and the test begin, and perhaps end.
  std::optional<Split> split;
  std::vector<std::string> split_times;

private:
  void add_calendar_features(const Options& options);
  void read_split(const Options& options);
};

} // namespace fh::training
