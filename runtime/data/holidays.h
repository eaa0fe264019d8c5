#pragma once

#include <chrono>
#include <functional>
#include <set>

namespace fh::training {

/// The days on which a business is closed, besides its weekend.
struct Holidays {
  bool contains(std::chrono::sys_days day) const;
  /// Whether a rule makes the day a holiday.
  bool recurs(std::chrono::sys_days day) const;

  /// Adds the rules for those of `days` that have recurred in every year from `first` to `last`: on a date,
  /// on a weekday such as the fourth Thursday of November, or with Easter. `is_working_day` leaves out the
  /// weekends, which say nothing of a rule.
  void learn_rules(std::chrono::sys_days first, std::chrono::sys_days last,
                   const std::function<bool(std::chrono::sys_days)>& is_working_day);
  void add_new_years_day();

  std::set<std::chrono::sys_days> days;
  std::set<int> rules; ///< holidays.cpp numbers them, and checkpoints keep those numbers
};

} // namespace fh::training
