#pragma once

#include "runtime/data/calendar.h"

#include <span>

namespace fh::training {

/// The times of each series, in order.
using Timelines = std::span<const std::vector<io::Moment>>;

/// What is known of a file's calendar before its times are looked at.
struct CalendarClues {
  bool has_dates = false;
  bool is_even = false;
  bool may_have_holidays = true; ///< If not, an absent working day is a gap unless it is listed.
  bool is_sparse = false;        ///< Many rows may be absent, so that a short file shows longer steps.
  bool is_irregular = false;     ///< Rows need not keep to any step.
  std::set<std::chrono::sys_days> holidays;
  std::optional<Calendar> trained; ///< This is the model's, which a short file may not show in full.
};

/// Throws if the times do not suit the model's calendar. `name` is the file's, for the message.
Calendar infer_calendar(Timelines timelines, const CalendarClues& clues, const std::string& name);

/// The weekdays on which one series of the calendar is closed.
std::bitset<7> closed_days_of(const std::vector<io::Moment>& times, const Calendar& calendar);

/// Whether all times are midnights on one day of the month, or all on its last. It then gives that day.
std::optional<unsigned> common_day_of_month(Timelines timelines);

} // namespace fh::training
