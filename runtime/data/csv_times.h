// The times in a CSV file's cells. A spelling that can be read in two ways is settled by the other cells, or
// else refused.
#pragma once

#include "runtime/data/csv.h"
#include "runtime/data/time_spelling.h"

namespace fh::io {

/// What a file's times count, and how it writes them.
struct Clock {
  enum class Unit : uint8_t { count, millionth, date };

  /// A time as the file would have it: one cell, or a date and a time of day.
  std::vector<std::string> cells(Moment moment) const;
  /// Those cells, for a message.
  std::string text(Moment moment) const;
  /// A number, or a date as ISO 8601 has it, which `parse` reads whatever the file's spelling.
  std::string standard_text(Moment moment) const;
  /// Reads a time from a setting. It gives nothing for a date where the file has numbers, and the reverse.
  std::optional<Cutoff> parse(std::string_view text) const;

  Unit unit = Unit::count;
  DateStyle style = DateStyle::unknown;
  int latest_year = 2049; ///< for years of two digits
  bool has_zone = false;
  bool has_dots = false;   ///< as in 31.03.2024
  bool is_compact = false; ///< The dates could pass for counts, as 202403 or 2024033113 could.
  TimeSpelling date;
  std::optional<TimeSpelling> time_of_day; ///< of a second column
};

class TimeReader {
public:
  struct Format {
    bool has_time_of_day = false; ///< The next column has hours, or times such as 13:30.
    DateStyle style = DateStyle::unknown;
    bool allows_compact = true;
  };

  /// Settles what the column's cells mean. The table must outlive this.
  TimeReader(const CsvTable& table, size_t column, const Format& format);

  /// Throws if the row has no proper time.
  Moment read(size_t row);
  /// The clock spells times like the rows that have been read.
  const Clock& clock() const { return clock_; }

private:
  bool is_compact_throughout() const;
  bool counts_weeks() const;
  void settle_numbers();
  void settle_order();
  void settle_short_years();
  Moment read_number(size_t row) const;
  Moment read_date(size_t row);
  int64_t read_time_of_day(size_t row);

  const CsvTable& table_;
  size_t column_;
  char decimal_mark_ = '.';
  Clock clock_;
};

} // namespace fh::io
