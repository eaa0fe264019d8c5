// Learns the rules of holidays from the days that a file lacks. A rule holds if every working day that it
// names is absent. If 24 November 2022 and 23 November 2023 are, "the fourth Thursday of November" holds, and
// "24 November" is broken by the row of 24 November 2023.
#include "runtime/data/holidays.h"

#include "runtime/data/moment.h"

#include <algorithm>
#include <map>
#include <vector>

namespace fh::training {
namespace {

// A rule's number is one of these, plus the days after Easter, MMDD, or MM with the week and the weekday.
constexpr int with_easter = 1'000, on_date = 10'000, on_weekday = 20'000;
constexpr int last_week = 9;

/// This is Gauss's rule for the Gregorian calendar, in Lichtenberg's form.
std::chrono::sys_days easter_of(std::chrono::year year) {
  const int century = static_cast<int>(year) / 100, in_cycle = static_cast<int>(year) % 19;
  const int moon_shift = 15 + (3 * century + 3) / 4 - (8 * century + 13) / 25;
  const int age = (19 * in_cycle + moon_shift) % 30;
  const std::chrono::sys_days full_moon = std::chrono::sys_days(year / std::chrono::March / 21) +
                                          std::chrono::days(age - (age + in_cycle / 11) / 29);
  const std::chrono::sys_days after = full_moon + std::chrono::days(1);
  return after + (std::chrono::Sunday - std::chrono::weekday(after));
}

/// Lists the rules that would make this day a holiday, the likeliest first.
std::vector<int> rules_for(std::chrono::sys_days day) {
  const std::chrono::year_month_day date(day);
  const auto month = static_cast<int>(static_cast<unsigned>(date.month()));
  const auto number = static_cast<int>(static_cast<unsigned>(date.day()));
  std::vector<int> rules;
  const auto after_easter = static_cast<int>((day - easter_of(date.year())).count());
  for (const int feast : {-3, -2, 1, 39, 50, 60})
    if (after_easter == feast) rules.push_back(with_easter + feast);
  rules.push_back(on_date + 100 * month + number);
  const int weekday = on_weekday + 100 * month + static_cast<int>(io::weekday_of(day));
  if (number <= 28) rules.push_back(weekday + 10 * ((number + 6) / 7));
  if (std::chrono::year_month_day(day + std::chrono::weeks(1)).month() != date.month())
    rules.push_back(weekday + 10 * last_week);
  return rules;
}

/// Good Friday, Easter Monday, New Year's Day and Christmas are so usual that one absence shows them.
int absences_to_show(int rule) {
  for (const int usual : {with_easter - 2, with_easter + 1, on_date + 101, on_date + 1225})
    if (rule == usual) return 1;
  return 2;
}

} // namespace

bool Holidays::contains(std::chrono::sys_days day) const { return days.contains(day) || recurs(day); }

bool Holidays::recurs(std::chrono::sys_days day) const {
  return !rules.empty() &&
         std::ranges::any_of(rules_for(day), [&](int rule) { return rules.contains(rule); });
}

void Holidays::learn_rules(std::chrono::sys_days first, std::chrono::sys_days last,
                           const std::function<bool(std::chrono::sys_days)>& is_working_day) {
  std::map<int, int> absences;
  std::set<int> broken;
  for (std::chrono::sys_days day = first; day <= last; day += std::chrono::days(1)) {
    if (!is_working_day(day)) continue;
    for (const int rule : rules_for(day)) {
      if (days.contains(day))
        ++absences[rule];
      else
        broken.insert(rule);
    }
  }
  const auto holds = [&](int rule) {
    return !broken.contains(rule) && absences[rule] >= absences_to_show(rule);
  };
  std::set<int> shown;
  size_t recurring = 0, single = 0;
  for (const std::chrono::sys_days day : days) {
    const std::vector<int> candidates = rules_for(day);
    if (const auto found = std::ranges::find_if(candidates, holds); found != candidates.end()) {
      shown.insert(*found);
      ++recurring;
    } else if (std::ranges::all_of(candidates, [&](int rule) { return broken.contains(rule); })) {
      ++single;
    }
  }
  // Among many absences at random, some agree with a rule by chance.
  if (single > recurring) std::erase_if(shown, [](int rule) { return absences_to_show(rule) > 1; });
  rules.merge(shown);
}

void Holidays::add_new_years_day() { rules.insert(on_date + 101); }

} // namespace fh::training
