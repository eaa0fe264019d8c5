// Splits a date or a time into its fields, however it is spelled. "31-Mar-24 1:30 pm" has the day "31", the
// month's name "mar", the year "24", and so on.
#pragma once

#include "runtime/data/moment.h"

#include <array>
#include <optional>
#include <span>
#include <string_view>

namespace fh::io {

/// `serial` is a spreadsheet's count of days, and with `compact_week` 202403 is the third week of 2024.
enum class DateStyle : uint8_t { unknown, day_first, month_first, serial, compact_week };

enum class TimeField : uint8_t {
  year,
  quarter,
  month,
  month_name,
  week,
  day,
  ordinal,
  weekday_name,
  hour,
  minute,
  second,
  fraction,
  meridiem,
  zone
};
inline constexpr size_t time_field_count = static_cast<size_t>(TimeField::zone) + 1;

inline constexpr std::array<std::string_view, 12> month_names{
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};
inline constexpr std::array<std::string_view, 7> weekday_names{"monday", "tuesday",  "wednesday", "thursday",
                                                               "friday", "saturday", "sunday"};

/// Gives the place, from 1, of the name that `word` abbreviates to three letters or more, or 0 if there is
/// none.
int place_of_name(std::string_view word, std::span<const std::string_view> names);

/// The fields are parts of a text in lower case, which must outlive them. An absent one is empty.
class TimeFields {
public:
  static std::optional<TimeFields> of_moment(std::string_view text, DateStyle style);
  static std::optional<TimeFields> of_time_of_day(std::string_view text);

  std::string_view operator[](TimeField field) const { return fields_[static_cast<size_t>(field)]; }
  std::string_view& operator[](TimeField field) { return fields_[static_cast<size_t>(field)]; }
  bool has(TimeField field) const { return !(*this)[field].empty(); }
  /// Gives -1 unless the field is one to four digits.
  int number(TimeField field, int if_absent = -1) const;

  /// These give nothing for a time that does not exist. A year of two digits lies in the hundred years that
  /// end with `latest_year`.
  std::optional<Moment> moment(int latest_year = 2049) const;
  std::optional<int64_t> time_of_day() const;

private:
  std::optional<std::chrono::sys_days> date(int latest_year) const;
  std::optional<int16_t> offset() const;

  std::array<std::string_view, time_field_count> fields_;
};

} // namespace fh::io
