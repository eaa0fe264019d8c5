#pragma once

#include "runtime/data/calendar.h"
#include "runtime/data/options.h"

namespace fh::training {

struct Column {
  std::string name;
  int64_t categories = 0;          ///< 0 for real values
  std::vector<std::string> labels; ///< those that the settings list
  bool learns_labels = false;      ///< `categories` is then the most that there may be
  bool is_known_ahead = false;
  std::optional<CalendarFeature> feature; ///< It comes from the row's time, and is not in the file.
};

/// What the settings under `data.` say about a CSV file: which columns go into which input of the model.
struct CsvLayout {
  struct Input {
    std::string name;
    size_t first_column = 0;
    size_t columns = 0;
  };
  /// Gives null if no column goes into an input of that name.
  const Input* find_input(std::string_view name) const;
  std::span<const Column> columns_of(const Input& input) const {
    return std::span(columns).subspan(input.first_column, input.columns);
  }
  /// Finds the columns for an input of the model, and throws if there are none or its type cannot hold them.
  const Input& require_input(const fh_tensor& input) const;

  std::vector<Column> columns;
  std::vector<Input> inputs;
  std::vector<std::string> id; ///< the columns that name a series or a row
  std::optional<char> decimal_mark;

protected:
  CsvLayout(const Options& options, const std::string& id_key);

  /// Appends the columns that a setting lists to an input, which must be new or the last one.
  void add_columns(const Options& options, const std::string& input, const std::string& key,
                   bool are_categories);
  void add_column(const std::string& input, Column column);
};

/// The most labels that a column may have, where they are learnt.
int64_t max_labels_of(const Options& options);

} // namespace fh::training
