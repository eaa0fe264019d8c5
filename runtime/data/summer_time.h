// Daylight saving time. A file does not name its zone, so the rule is recognised from the times themselves,
// among today's rules of Europe, North America, Australia and New Zealand.
#pragma once

#include "runtime/data/moment.h"

#include <span>

namespace fh::training {

struct SummerRule;

/// Gives new times the offset that a series' clock will have then.
class Zone {
public:
  /// A zone without a rule leaves offsets as they are.
  Zone() = default;

  /// Finds the rule that explains the offsets in the last year of these times, which are in order.
  static Zone of_offsets(std::span<const io::Moment> times);
  /// Finds the rule that explains a skipped or a repeated hour in times that have no offsets, and gives them
  /// theirs. They must be in the clock's order, and equal ones in the order in which they happened.
  static Zone settle_local_times(std::span<io::Moment> times);

  /// These keep the moment's instant, or what its clock shows.
  io::Moment with_same_instant(io::Moment moment) const;
  io::Moment with_same_wall(io::Moment moment) const;

private:
  Zone(const SummerRule& rule, int16_t standard) : rule_(&rule), standard_(standard) {}

  /// The standard times at which the clocks go forward and back in a year.
  std::pair<int64_t, int64_t> changes_in(std::chrono::year year) const;
  int16_t offset_at(int64_t standard_time) const;
  bool explains_local_times(std::span<const io::Moment> times) const;

  const SummerRule* rule_ = nullptr;
  int16_t standard_ = 0;
};

} // namespace fh::training
