// Times, as whole numbers. Dates are counted in microseconds from 1970, and <chrono> does their arithmetic.
#pragma once

#include <chrono>
#include <cstdint>

namespace fh::io {

namespace ticks {
inline constexpr int64_t second = 1'000'000;
inline constexpr int64_t minute = 60 * second;
inline constexpr int64_t hour = 60 * minute;
inline constexpr int64_t day = 24 * hour;
} // namespace ticks

struct Moment {
  static Moment at_wall(int64_t wall, int16_t offset) { return {wall - offset * ticks::minute, offset}; }
  /// The time that the local clock shows.
  int64_t wall() const { return instant + offset * ticks::minute; }

  int64_t instant = 0;
  int16_t offset = 0; ///< the minutes by which the local clock is ahead
};

/// A time that moments are compared with: by their instants if it has a zone, and otherwise by their clocks.
struct Cutoff {
  int64_t time_of(Moment moment) const { return has_zone ? moment.instant : moment.wall(); }

  int64_t time = 0;
  bool has_zone = false;
};

inline int64_t time_of_day(int64_t time) { return (time % ticks::day + ticks::day) % ticks::day; }

inline std::chrono::sys_days day_of(int64_t time) {
  return std::chrono::sys_days(std::chrono::days((time - time_of_day(time)) / ticks::day));
}

inline int64_t midnight_of(std::chrono::sys_days day) { return day.time_since_epoch().count() * ticks::day; }

/// Counts from 0 on Monday.
inline unsigned weekday_of(std::chrono::sys_days day) { return std::chrono::weekday(day).iso_encoding() - 1; }

/// Counts from 0 in January of the year 0.
inline int64_t months_until(std::chrono::year_month_day date) {
  return int64_t{static_cast<int>(date.year())} * 12 + static_cast<unsigned>(date.month()) - 1;
}

} // namespace fh::io
