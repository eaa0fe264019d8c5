#include "runtime/data/summer_time.h"

#include <algorithm>
#include <array>

namespace fh::training {

struct SummerRule {
  struct Change {
    unsigned month;
    unsigned sunday; ///< The Sundays of a month count from 1, and 0 is the last.
    int hour;        ///< in standard time
  };
  Change forward;
  Change back;
  bool is_in_utc = false;
};

namespace {

constexpr int16_t summer_minutes = 60;
constexpr std::array<SummerRule, 4> summer_rules{{{{3, 0, 1}, {10, 0, 1}, true}, // Europe
                                                  {{3, 2, 2}, {11, 1, 1}},       // North America
                                                  {{10, 1, 2}, {4, 1, 2}},       // Australia
                                                  {{9, 0, 2}, {4, 1, 2}}}};      // New Zealand

std::chrono::year year_of(int64_t time) { return std::chrono::year_month_day(io::day_of(time)).year(); }

std::span<const io::Moment> hour_from(std::span<const io::Moment> times, int64_t wall) {
  const auto from = [&](int64_t time) {
    return std::ranges::lower_bound(times, time, std::less(), &io::Moment::wall);
  };
  return {from(wall), from(wall + io::ticks::hour)};
}

} // namespace

std::pair<int64_t, int64_t> Zone::changes_in(std::chrono::year year) const {
  namespace chrono = std::chrono;
  const auto time_of = [&](const SummerRule::Change& change) {
    const chrono::year_month month = year / chrono::month(change.month);
    const chrono::sys_days day = change.sunday == 0 ? chrono::sys_days(month / chrono::Sunday[chrono::last])
                                                    : chrono::sys_days(month / chrono::Sunday[change.sunday]);
    return io::midnight_of(day) + change.hour * io::ticks::hour +
           (rule_->is_in_utc ? standard_ * io::ticks::minute : 0);
  };
  return {time_of(rule_->forward), time_of(rule_->back)};
}

int16_t Zone::offset_at(int64_t standard_time) const {
  const auto [forward, back] = changes_in(year_of(standard_time));
  const bool is_summer = forward < back ? standard_time >= forward && standard_time < back
                                        : standard_time >= forward || standard_time < back;
  return standard_ + (is_summer ? summer_minutes : 0);
}

io::Moment Zone::with_same_instant(io::Moment moment) const {
  if (rule_ == nullptr) return moment;
  return {moment.instant, offset_at(moment.instant + standard_ * io::ticks::minute)};
}

// A time that the clock shows twice is taken for the first of the two.
io::Moment Zone::with_same_wall(io::Moment moment) const {
  if (rule_ == nullptr) return moment;
  return io::Moment::at_wall(moment.wall(), offset_at(moment.wall() - io::ticks::hour));
}

Zone Zone::of_offsets(std::span<const io::Moment> times) {
  const int64_t year_before = times.back().instant - 400 * io::ticks::day;
  times = {std::ranges::lower_bound(times, year_before, std::less(), &io::Moment::instant), times.end()};
  const auto [low, high] = std::ranges::minmax(times, std::less(), &io::Moment::offset);
  if (high.offset - low.offset != summer_minutes) return {};
  for (const SummerRule& rule : summer_rules) {
    const Zone zone(rule, low.offset);
    if (std::ranges::all_of(
            times, [&](io::Moment time) { return zone.with_same_instant(time).offset == time.offset; }))
      return zone;
  }
  return {};
}

bool Zone::explains_local_times(std::span<const io::Moment> times) const {
  bool has_evidence = false;
  for (auto year = year_of(times.front().wall()); year <= year_of(times.back().wall()); ++year) {
    const auto [forward, back] = changes_in(year);
    const std::span<const io::Moment> repeated = hour_from(times, back);
    const bool repeats = std::ranges::adjacent_find(repeated, {}, &io::Moment::wall) != repeated.end();
    if (!hour_from(times, forward).empty() || (!repeated.empty() && !repeats)) return false;
    has_evidence |= repeats || (!hour_from(times, forward - io::ticks::hour).empty() &&
                                !hour_from(times, forward + io::ticks::hour).empty());
  }
  return has_evidence;
}

Zone Zone::settle_local_times(std::span<io::Moment> times) {
  for (const SummerRule& rule : summer_rules)
    // Europe's clocks change at one instant, which is another hour in each of its three zones.
    for (int standard = 0; standard <= (rule.is_in_utc ? 120 : 0); standard += 60) {
      const Zone zone(rule, static_cast<int16_t>(standard));
      if (!zone.explains_local_times(times)) continue;
      for (size_t i = 0; i < times.size(); ++i) {
        const int64_t wall = times[i].wall();
        const bool is_second = i > 0 && times[i - 1].wall() == wall;
        times[i] =
            is_second ? io::Moment::at_wall(wall, zone.offset_at(wall)) : zone.with_same_wall(times[i]);
      }
      return zone;
    }
  return {};
}

} // namespace fh::training
