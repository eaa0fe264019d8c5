#pragma once

#include "runtime/data/csv_values.h"
#include "runtime/data/options.h"

namespace fh::training {

/// What the settings under `data.` say about a time series.
struct SeriesLayout {
  explicit SeriesLayout(const Options& options);

  struct Column {
    std::string name;
    bool is_known_ahead = false;
    int64_t categories = 0;          // 0 for real values
    std::vector<std::string> labels; // empty if the cells are the categories' numbers
  };

  /// An input of the model: some columns in some rows, which are counted from the first one forecast.
  struct Input {
    std::string name;
    size_t first_column = 0;
    size_t columns = 0;
    int64_t first_row = 0;
    int64_t rows = 0;
    bool is_static = false;
  };
  /// Gives null if no column goes into an input of that name.
  const Input* find_input(std::string_view name) const;

  enum class Gaps : uint8_t { skip, refuse, fill, ignore };
  enum class Missing : uint8_t { refuse, skip, fill };
  enum class Scaling : uint8_t { standard, none };

  std::vector<Column> columns; // the targets come first
  size_t targets = 0;
  std::vector<Input> inputs;
  int64_t history = 0;
  int64_t horizon = 0;
  std::vector<double> quantiles;
  Scaling scaling;

  std::vector<std::string> time; // no column, one, or a date and a time of day
  std::optional<std::string> id;
  Gaps gaps;
  Missing missing;
  io::DateStyle date_style;
  std::optional<char> decimal_mark;

private:
  /// Adds an input that is made of the columns which the settings `keys` list.
  void add_input(const Options& options, const std::string& name, const std::vector<std::string>& keys);
};

} // namespace fh::training
