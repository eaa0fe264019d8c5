// The columns of a CSV file, as the `data.*` settings name them.
#pragma once

#include "fh/model/settings.h"

namespace fh {

/// Describes the columns that have one role, such as those that are known in advance.
struct Columns {
  int64_t numbers = 0;
  List<int64_t> categories = {}; ///< how many values each categorical column has

  constexpr int64_t count() const { return numbers + std::ssize(categories); }
};

namespace detail {

/// Returns how many values a categorical column has. If the settings do not say, `train` learns its labels,
/// and the model has room for `data.max_labels` of them.
inline int64_t read_category_count(Settings& s, const Text& column) {
  const Text key = text("data.categories.", column);
  const int64_t listed = std::ssize(s.elements(key));
  if (listed == 0) return s.size("data.max_labels", 1000);
  return s.has(key) ? s.size(key) : listed;
}

inline Columns read_columns(Settings& s, const Text& numbers_key, const Text& categories_key) {
  Columns columns{std::ssize(s.elements(numbers_key))};
  for (const Text& element : s.elements(categories_key))
    columns.categories.push_back(read_category_count(s, s.string(element)));
  return columns;
}

} // namespace detail
} // namespace fh
