// The numbers and times in a CSV file's cells. A spelling that can be read in two ways is settled by the
// other cells, or else refused.
#pragma once

#include "runtime/data/csv.h"

#include <optional>

namespace fh::io {

/// Whether the cell is empty, or holds a word such as "NA" that stands for a missing value.
bool is_missing(std::string_view cell);

/// A finite number with this decimal mark, and perhaps with its thousands set apart.
std::optional<double> parse_number(std::string_view text, char decimal_mark = '.');

/// The mark that these columns use.
char find_decimal_mark(const CsvTable& table, std::span<const size_t> columns);

/// `serial` is a spreadsheet's count of days.
enum class DateStyle : uint8_t { unknown, day_first, month_first, serial };

/// How times, which are whole numbers of some unit, are written.
struct Clock {
  enum class Unit : uint8_t { count, millionth, microsecond, month };
  static constexpr int64_t second = 1'000'000;
  static constexpr int64_t day = 86'400 * second;

  /// A number, or a date as ISO 8601 has it.
  std::string text(int64_t time) const;

  Unit unit = Unit::count;
  bool has_time_of_day = false;
  bool is_utc = false;
  unsigned day_of_month = 1; // The day on which monthly times fall; 31 stands for each month's last day.
};

struct Times {
  Clock clock;
  std::vector<int64_t> values; // one for each row
};

/// `time_of_day` is a second column, of hours or of times such as 13:30.
Times read_times(const CsvTable& table, size_t column, std::optional<size_t> time_of_day, DateStyle style);

} // namespace fh::io
