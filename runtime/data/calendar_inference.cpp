// Infers a calendar in three steps. The commonest distance between rows gives the unit and the step. Weekdays
// and hours that have next to no rows are closed. Then the few working days that no series has are holidays.
#include "runtime/data/calendar_inference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

namespace fh::training {
namespace {

using Days = std::set<std::chrono::sys_days>;

/// How often each positive distance lies between two rows.
class Distances {
public:
  Distances(Timelines timelines, const auto& position) {
    for (const std::vector<io::Moment>& times : timelines)
      for (size_t i = 1; i < times.size(); ++i)
        if (const int64_t distance = position(times[i]) - position(times[i - 1]); distance > 0) {
          ++counts_[distance];
          ++total_;
        }
  }

  bool empty() const { return total_ == 0; }
  int64_t commonest(int64_t otherwise) const {
    const auto count = [](const auto& entry) { return entry.second; };
    return empty() ? otherwise : std::ranges::max_element(counts_, std::less(), count)->first;
  }
  bool nearly_all(const auto& test) const {
    int64_t passed = 0;
    for (const auto& [distance, count] : counts_) passed += test(distance) ? count : 0;
    return 10 * passed >= 9 * total_;
  }
  int64_t common_divisor_in_days() const {
    int64_t divisor = 0;
    for (const auto& [distance, count] : counts_)
      divisor = std::gcd(divisor, (distance + io::ticks::day / 2) / io::ticks::day);
    return divisor;
  }

private:
  std::map<int64_t, int64_t> counts_;
  int64_t total_ = 0;
};

std::vector<std::chrono::sys_days> days_of(const std::vector<io::Moment>& times) {
  std::vector<std::chrono::sys_days> days;
  for (const io::Moment time : times)
    if (const auto day = io::day_of(time.wall()); days.empty() || day != days.back()) days.push_back(day);
  return days;
}

Days days_of(Timelines timelines) {
  Days days;
  for (const std::vector<io::Moment>& times : timelines)
    for (const std::chrono::sys_days day : days_of(times)) days.insert(day);
  return days;
}

Calendar in_months(Calendar calendar, Timelines timelines) {
  calendar.unit = Calendar::Unit::month;
  calendar.step = Distances(timelines, [&](io::Moment time) { return calendar.position(time); }).commonest(1);
  return calendar;
}

/// Finds the day of the month on which most rows lie, and gives the share that do.
std::pair<Calendar, double> likeliest_anchor(const Days& days) {
  std::vector<Calendar> candidates{{.day_of_month = 31}};
  for (unsigned day = 1; day <= 30; ++day) candidates.push_back({.day_of_month = day});
  candidates.push_back({.anchor = Calendar::Anchor::last_business_day});
  candidates.push_back({.anchor = Calendar::Anchor::first_business_day});
  candidates.emplace_back(candidates.back()).holidays.add_new_years_day();
  const auto matches = [&](const Calendar& calendar) {
    return std::ranges::count_if(days, [&](std::chrono::year_month_day date) {
      return calendar.day_in(date.year() / date.month()) == std::chrono::sys_days(date);
    });
  };
  const Calendar& best = *std::ranges::max_element(candidates, std::less(), matches);
  return {best, static_cast<double>(matches(best)) / static_cast<double>(days.size())};
}

Calendar even_steps(Timelines timelines, const Distances& distances) {
  const Calendar ticks{
      .unit = Calendar::Unit::tick, .step = distances.commonest(io::ticks::day), .is_even = true};
  const std::optional<unsigned> day = common_day_of_month(timelines);
  return day ? in_months({.is_even = true, .day_of_month = *day}, timelines) : ticks;
}

Calendar find_steps(Timelines timelines, const Distances& distances, const Days& days) {
  using io::ticks::day;
  const int64_t commonest = distances.commonest(day);
  Calendar calendar{.unit = Calendar::Unit::day, .step = std::max<int64_t>((commonest + day / 2) / day, 1)};
  const int64_t length = calendar.step * day;
  const bool is_regular = distances.nearly_all([&](int64_t distance) {
    const int64_t steps = std::max<int64_t>((distance + length / 2) / length, 1);
    return std::abs(distance - steps * length) <= calendar.tolerance();
  });
  if (commonest >= 25 * day) {
    const auto [anchored, share] = likeliest_anchor(days);
    const auto is_a_month = [](int64_t distance) { return distance >= 25 * day && distance <= 35 * day; };
    if (share >= 0.75 || (!is_regular && distances.nearly_all(is_a_month)))
      return in_months(anchored, timelines);
  }
  if (std::abs(commonest - length) > io::ticks::hour)
    return {.unit = Calendar::Unit::tick, .step = commonest};
  if (!is_regular) calendar.step = distances.common_divisor_in_days();
  return calendar;
}

/// Finds the weekdays on which next to none of `days` fall. Those must be in order.
std::bitset<7> closed_days_among(const auto& days, const Calendar& calendar) {
  std::array<int64_t, 7> counts{};
  for (const std::chrono::sys_days day : days) ++counts[io::weekday_of(day)];
  const int64_t most = std::ranges::max(counts);
  const bool is_weekly = calendar.is_weekly();
  if (!is_weekly && (calendar.step_length() > io::ticks::day || most < 2)) return {};
  std::bitset<7> closed;
  for (size_t weekday = 0; weekday < 7; ++weekday)
    closed[weekday] = counts[weekday] * (is_weekly ? 4 : 20) < most;
  // A few scattered rows miss some weekday by chance.
  const int64_t working_days = ((*days.rbegin() - *days.begin()).count() + 1) * (7 - closed.count()) / 7;
  return is_weekly || most >= 12 || 5 * std::ssize(days) >= 4 * working_days ? closed : 0;
}

void find_opening_hours(Calendar& calendar, Timelines timelines) {
  int64_t first = io::ticks::day, last = 0;
  for (const std::vector<io::Moment>& times : timelines)
    for (const io::Moment time : times) {
      first = std::min(first, io::time_of_day(time.wall()));
      last = std::max(last, io::time_of_day(time.wall()));
    }
  if (io::ticks::day - (last - first) < calendar.step + std::max(calendar.step, io::ticks::hour)) return;
  calendar.opens = first;
  calendar.closes = last;
}

void find_holidays(Calendar& calendar, const Days& days) {
  constexpr size_t longest_holiday = 4;
  const auto is_working_day = [&](std::chrono::sys_days day) {
    return !calendar.closed_days[io::weekday_of(day)];
  };
  Holidays found;
  std::vector<std::chrono::sys_days> absent;
  for (std::chrono::sys_days day = *days.begin(); day <= *days.rbegin(); day += std::chrono::days(1)) {
    if (days.contains(day)) {
      if (absent.size() <= longest_holiday) found.days.insert(absent.begin(), absent.end());
      absent.clear();
    } else if (is_working_day(day)) {
      absent.push_back(day);
    }
  }
  // No country has so many holidays, so these are rows that are missing.
  if (found.days.size() > std::max<size_t>(days.size() / 10, 2)) return;
  found.learn_rules(*days.begin(), *days.rbegin(), is_working_day);
  calendar.holidays.days.merge(found.days);
  calendar.holidays.rules.merge(found.rules);
}

bool shows_same_steps(const Calendar& own, const Calendar& trained, Timelines timelines, bool is_sparse) {
  const bool has_same_step =
      own.step == trained.step || (is_sparse && own.step % trained.step == 0 && own.step < 7 * trained.step);
  if (own.unit != trained.unit || own.is_even != trained.is_even || !has_same_step) return false;
  if (own.step_length() > io::ticks::day) return true;
  int64_t rows = 0, when_closed = 0;
  Calendar usual = trained;
  usual.holidays = {};
  for (const std::vector<io::Moment>& times : timelines) {
    rows += std::ssize(times);
    when_closed += std::ranges::count_if(times, [&](io::Moment time) { return !usual.is_open(time); });
  }
  const bool has_same_times =
      own.closed_days == trained.closed_days && own.opens == trained.opens && own.closes == trained.closes;
  const std::bitset<7> newly_closed = own.closed_days & ~(trained.closed_days | trained.partly_closed_days);
  return has_same_times || (20 * when_closed <= rows && (is_sparse || newly_closed.none()));
}

/// Gives the model's calendar if the file keeps to it, and otherwise the file's own if that is near enough.
Calendar reconciled(const Calendar& own, Timelines timelines, const CalendarClues& clues,
                    const std::string& name) {
  const Calendar& trained = *clues.trained;
  if (shows_same_steps(own, trained, timelines, clues.is_sparse)) {
    // A model of months or weeks serves any day of them.
    return trained.step_length() > io::ticks::day && own.step == trained.step ? own : trained;
  }
  const double ratio = own.step_length() / trained.step_length();
  const double leeway = clues.is_irregular ? 4 : 1.1;
  if ((clues.is_irregular || own.is_even != trained.is_even) && ratio <= leeway && ratio >= 1 / leeway)
    return own;
  throw std::runtime_error("the rows of " + name + " are " + own.name() + ", but the model was trained on " +
                           trained.name());
}

} // namespace

std::optional<unsigned> common_day_of_month(Timelines timelines) {
  const auto day_of_month = [](int64_t time) {
    return static_cast<unsigned>(std::chrono::year_month_day(io::day_of(time)).day());
  };
  const unsigned first = day_of_month(timelines.front().front().instant);
  bool are_last = true, are_same = true;
  for (const std::vector<io::Moment>& times : timelines)
    for (const io::Moment time : times) {
      are_last &= day_of_month(time.instant + io::ticks::day) == 1;
      are_same &= day_of_month(time.instant) == first;
      if (io::time_of_day(time.instant) != 0 || (!are_last && !are_same)) return std::nullopt;
    }
  return are_last ? 31 : first;
}

std::bitset<7> closed_days_of(const std::vector<io::Moment>& times, const Calendar& calendar) {
  const std::bitset<7> doubtful = calendar.partly_closed_days & ~calendar.closed_days;
  if (doubtful.none()) return calendar.closed_days;
  const std::bitset<7> closed =
      calendar.closed_days | (doubtful & closed_days_among(days_of(times), calendar));
  return closed.all() ? calendar.closed_days : closed;
}

Calendar infer_calendar(Timelines timelines, const CalendarClues& clues, const std::string& name) {
  const Distances distances(timelines,
                            [&](io::Moment time) { return clues.is_even ? time.instant : time.wall(); });
  if (!clues.has_dates) return {.step = distances.commonest(1)};

  const Days days = days_of(timelines);
  Calendar calendar =
      clues.is_even ? even_steps(timelines, distances) : find_steps(timelines, distances, days);
  if (!clues.is_even && calendar.unit != Calendar::Unit::month) {
    calendar.closed_days = closed_days_among(days, calendar);
    if (!clues.is_sparse && calendar.step_length() <= io::ticks::day)
      for (const std::vector<io::Moment>& times : timelines)
        if (const auto own = days_of(times); own.back() - own.front() >= std::chrono::weeks(8))
          calendar.partly_closed_days |= closed_days_among(own, calendar);
    if (calendar.step_length() < io::ticks::day && days.size() >= 3) find_opening_hours(calendar, timelines);
  }
  if (clues.trained && clues.trained->unit != Calendar::Unit::number)
    calendar = distances.empty() ? *clues.trained : reconciled(calendar, timelines, clues, name);

  calendar.holidays.days = clues.holidays;
  if (clues.may_have_holidays && calendar.closed_days.any() && calendar.step_length() <= io::ticks::day)
    find_holidays(calendar, days);
  return calendar;
}

} // namespace fh::training
