#include "runtime/data/calendar.h"

#include "runtime/data/time_fields.h"

#include <algorithm>
#include <sstream>

namespace fh::training {
namespace {

constexpr std::bitset<7> saturday_and_sunday(0b1100000);

bool has_opening_hours(const Calendar& calendar) {
  return calendar.opens > 0 || calendar.closes < io::ticks::day;
}

bool is_open_on(const Calendar& calendar, std::chrono::sys_days day) {
  return !calendar.closed_days[io::weekday_of(day)] && !calendar.holidays.contains(day);
}

std::chrono::sys_days next_day(const Calendar& calendar, std::chrono::sys_days day) {
  day += std::chrono::days(calendar.step);
  if (calendar.is_weekly()) {
    // A holiday may have moved the row before off its weekday, so the nearest usual one is taken.
    for (const int shift : {0, 1, -1, 2, -2})
      if (!calendar.closed_days[io::weekday_of(day + std::chrono::days(shift))])
        return day + std::chrono::days(shift);
    return day;
  }
  while (!is_open_on(calendar, day)) day += std::chrono::days(1);
  return day;
}

int64_t next_opening(const Calendar& calendar, int64_t wall) {
  std::chrono::sys_days day = io::day_of(wall);
  const int64_t time = io::time_of_day(wall);
  if (time > calendar.closes + calendar.tolerance())
    day += std::chrono::days(1);
  else if (time >= calendar.opens && is_open_on(calendar, day))
    return wall;
  while (!is_open_on(calendar, day)) day += std::chrono::days(1);
  // Without opening hours, rows keep their place between the full steps, as at half past each hour.
  return io::midnight_of(day) + (has_opening_hours(calendar) ? calendar.opens : time % calendar.step);
}

/// Gives "hours" for a step of one, and otherwise "steps of 15 minutes".
std::string steps_of(int64_t count, const std::string& units) {
  return count == 1 ? units : "steps of " + std::to_string(count) + " " + units;
}

std::string name_of_ticks(int64_t step) {
  using namespace io::ticks;
  for (const auto& [length, units] :
       {std::pair(day, "days"), {hour, "hours"}, {minute, "minutes"}, {second, "seconds"}})
    if (step % length == 0) return steps_of(step / length, units);
  return steps_of(step, "microseconds");
}

std::string name_of_months(const Calendar& calendar) {
  std::string period = steps_of(calendar.step, "months");
  if (calendar.step == 3) period = "quarters";
  if (calendar.step == 12) period = "years";
  if (calendar.anchor == Calendar::Anchor::first_business_day) return "first business days of " + period;
  if (calendar.anchor == Calendar::Anchor::last_business_day) return "last business days of " + period;
  if (calendar.day_of_month == 1) return "starts of " + period;
  return calendar.day_of_month == 31 ? "ends of " + period : period;
}

std::string name_of_closed_days(std::bitset<7> closed) {
  std::string text;
  for (size_t day = 0; day < closed.size(); ++day) {
    if (!closed[day]) continue;
    const std::string_view name = io::weekday_names[day];
    text.append(text.empty() ? " but for " : " and ").append(1, name[0] + 'A' - 'a').append(name.substr(1));
  }
  return text;
}

} // namespace

bool Calendar::follows_wall() const {
  if (unit != Unit::tick) return unit != Unit::number;
  return !is_even && (step > io::ticks::hour || has_opening_hours(*this) || closed_days.any());
}

bool Calendar::is_open(io::Moment moment) const {
  if (unit == Unit::number || unit == Unit::month || is_weekly()) return true;
  const int64_t time = io::time_of_day(moment.wall());
  return time >= opens && time <= closes && is_open_on(*this, io::day_of(moment.wall()));
}

std::chrono::sys_days Calendar::day_in(std::chrono::year_month month) const {
  const std::chrono::day last = (month / std::chrono::last).day();
  if (anchor == Anchor::day_of_month) return month / std::min(std::chrono::day(day_of_month), last);
  const bool is_first = anchor == Anchor::first_business_day;
  std::chrono::sys_days day = month / (is_first ? std::chrono::day(1) : last);
  while (saturday_and_sunday[io::weekday_of(day)] || holidays.contains(day))
    day += std::chrono::days(is_first ? 1 : -1);
  return day;
}

io::Moment Calendar::next(io::Moment moment) const {
  if (static_cast<double>(moment.instant) + step_length() > 9e18)
    throw std::runtime_error("the next time is too large to count");
  const int64_t wall = moment.wall();
  if (unit == Unit::number) return {wall + step};
  if (unit == Unit::tick) return io::Moment::at_wall(next_opening(*this, wall + step), moment.offset);
  const std::chrono::year_month_day date(io::day_of(wall));
  const std::chrono::sys_days day = unit == Unit::day
                                        ? next_day(*this, io::day_of(wall))
                                        : day_in(date.year() / date.month() + std::chrono::months(step));
  return io::Moment::at_wall(io::midnight_of(day) + io::time_of_day(wall), moment.offset);
}

int64_t Calendar::position(io::Moment moment) const {
  if (unit == Unit::month) return io::months_until(io::day_of(moment.wall()));
  return follows_wall() ? moment.wall() : moment.instant;
}

int64_t Calendar::tolerance() const {
  if (unit == Unit::month) return 0;
  // Local midnights that are written in UTC move by an hour with daylight saving.
  if (unit == Unit::day) return 90 * io::ticks::minute + (is_weekly() ? 2 * io::ticks::day : 0);
  return (step - 1) / 100;
}

int Calendar::compare(io::Moment a, io::Moment b) const {
  const int64_t distance = position(a) - position(b);
  if (std::abs(distance) <= tolerance() ||
      (unit == Unit::tick && std::abs(a.instant - b.instant) <= tolerance()))
    return 0;
  return distance < 0 ? -1 : 1;
}

double Calendar::step_length() const {
  const double days = unit == Unit::month ? 365.25 / 12 : 1;
  return static_cast<double>(step) * (unit == Unit::day || unit == Unit::month ? days * io::ticks::day : 1);
}

std::vector<Calendar::Season> Calendar::seasons() const {
  using io::ticks::day;
  if (unit == Unit::number) return {};
  const int64_t stride = unit == Unit::day ? step * day : step;
  std::vector<Season> all{{"last day", day}, {"last week", 7 * day}};
  if (stride >= 7 * day) all = {{"last year", 364 * day}};
  if (unit == Unit::month) all = {{"last year", 12}};
  std::erase_if(all,
                [&](const Season& season) { return season.length <= stride || season.length % stride != 0; });
  return all;
}

std::string Calendar::name() const {
  if (unit == Unit::number) return "numbered steps";
  if (unit == Unit::month) return name_of_months(*this);
  if (is_weekly()) return steps_of(step / 7, "weeks");
  const bool has_weekend = closed_days == saturday_and_sunday;
  if (unit == Unit::day && has_weekend) return "weekdays";
  return name_of_ticks(unit == Unit::day ? step * io::ticks::day : step) +
         (has_opening_hours(*this) ? " in opening hours" : "") +
         (has_weekend ? " on weekdays" : name_of_closed_days(closed_days));
}

std::string Calendar::encoded() const {
  std::ostringstream text;
  text << static_cast<int>(unit) << ' ' << step << ' ' << is_even << ' ' << static_cast<int>(anchor) << ' '
       << day_of_month << ' ' << closed_days << ' ' << partly_closed_days << ' ' << opens << ' ' << closes;
  for (const int rule : holidays.rules) text << ' ' << rule;
  return text.str();
}

std::optional<Calendar> Calendar::decoded(const std::string& text) {
  std::istringstream numbers(text);
  Calendar calendar;
  unsigned unit = 0, anchor = 0;
  numbers >> unit >> calendar.step >> calendar.is_even >> anchor >> calendar.day_of_month >>
      calendar.closed_days >> calendar.partly_closed_days >> calendar.opens >> calendar.closes;
  calendar.unit = static_cast<Unit>(unit % 4);
  calendar.anchor = static_cast<Anchor>(anchor % 3);
  if (!numbers || calendar.step < 1 || calendar.step_length() > 5e18 || calendar.closed_days.all() ||
      calendar.opens < 0 || calendar.opens > calendar.closes || calendar.closes > io::ticks::day)
    return std::nullopt;
  // The rules are limited, so that a damaged file cannot close every day of the year.
  for (int rule = 0; calendar.holidays.rules.size() < 40 && numbers >> rule;)
    calendar.holidays.rules.insert(rule);
  return calendar;
}

int feature_of(CalendarFeature feature, io::Moment moment) {
  const std::chrono::sys_days day = io::day_of(moment.wall());
  const std::chrono::year_month_day date(day);
  const int month = static_cast<int>(static_cast<unsigned>(date.month())) - 1;
  switch (feature) {
  case CalendarFeature::minute:
    return static_cast<int>(io::time_of_day(moment.wall()) / io::ticks::minute % 60);
  case CalendarFeature::hour: return static_cast<int>(io::time_of_day(moment.wall()) / io::ticks::hour);
  case CalendarFeature::weekday: return static_cast<int>(io::weekday_of(day));
  case CalendarFeature::day: return static_cast<int>(static_cast<unsigned>(date.day())) - 1;
  case CalendarFeature::week:
    return static_cast<int>((day - std::chrono::sys_days(date.year() / 1 / 1)).count() / 7);
  case CalendarFeature::month: return month;
  default: return month / 3;
  }
}

} // namespace fh::training
