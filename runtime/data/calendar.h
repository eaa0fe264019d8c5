// A calendar says which time follows which. On one of weekdays, Monday follows Friday with no gap; on one of
// months' last business days, 31 May 2024 is followed by 28 June.
#pragma once

#include "runtime/data/holidays.h"
#include "runtime/data/moment.h"

#include <bitset>
#include <optional>
#include <string>
#include <vector>

namespace fh::training {

struct Calendar {
  /// `number` is for times that are no dates. A `tick` is a microsecond.
  enum class Unit : uint8_t { number, tick, day, month };
  enum class Anchor : uint8_t { day_of_month, first_business_day, last_business_day };

  /// The result keeps the moment's offset.
  io::Moment next(io::Moment moment) const;
  /// Whether steps go by the local clock, so that one across a change of daylight saving is longer or
  /// shorter.
  bool follows_wall() const;
  /// Whether a step is a whole number of weeks.
  bool is_weekly() const { return unit == Unit::day && step % 7 == 0; }
  bool is_open(io::Moment moment) const;
  std::chrono::sys_days day_in(std::chrono::year_month month) const;

  /// Places a moment on a line: in months for a monthly calendar, and otherwise in ticks or the file's unit.
  int64_t position(io::Moment moment) const;
  /// The most by which two positions of one step may differ.
  int64_t tolerance() const;
  /// Gives a negative number if `a` lies in an earlier step than `b`, and 0 if in the same.
  int compare(io::Moment a, io::Moment b) const;
  /// The usual length of a step, in ticks or the file's unit.
  double step_length() const;

  struct Season {
    std::string name;
    int64_t length = 0; ///< as a difference of positions
  };
  /// The seasons that are a whole number of steps and more than one, the shortest first.
  std::vector<Season> seasons() const;

  /// Describes the steps, as in "weekdays" or "ends of quarters".
  std::string name() const;
  /// The calendar as a checkpoint keeps it, which is without single holidays.
  std::string encoded() const;
  static std::optional<Calendar> decoded(const std::string& text);

  Unit unit = Unit::number;
  int64_t step = 1;
  bool is_even = false; ///< `data.spacing` asks for steps of one length
  Anchor anchor = Anchor::day_of_month;
  unsigned day_of_month = 1;         ///< 31 stands for each month's last day
  std::bitset<7> closed_days;        ///< Bit 0 is Monday.
  std::bitset<7> partly_closed_days; ///< Some series are closed on these, as one shop may be on Sundays.
  /// The first and the last time of day that rows have, if there are none for some hours of each day.
  int64_t opens = 0;
  int64_t closes = io::ticks::day;
  Holidays holidays;
};

/// A number that a model may be given for each row's time. Each counts from 0, and weekdays from Monday.
enum class CalendarFeature : uint8_t { minute, hour, weekday, day, week, month, quarter };
int feature_of(CalendarFeature feature, io::Moment moment);

} // namespace fh::training
