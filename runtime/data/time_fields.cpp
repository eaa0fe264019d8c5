#include "runtime/data/time_fields.h"

#include "runtime/data/csv_numbers.h"

#include <algorithm>

namespace fh::io {
namespace {

class TimeScanner {
public:
  using enum TimeField;

  explicit TimeScanner(std::string_view text) : rest_(text) {}

  std::optional<TimeFields> moment(DateStyle style) {
    if (!scan_compact(style) && !(scan_date() && assign_numbers(style))) return std::nullopt;
    take_any(" ,t_");
    if (rest_.empty()) return fields_;
    if (!scan_time_of_day()) return std::nullopt;
    scan_zone();
    return rest_.empty() ? std::optional(fields_) : std::nullopt;
  }

  std::optional<TimeFields> time_of_day() {
    return scan_time_of_day() && rest_.empty() ? std::optional(fields_) : std::nullopt;
  }

private:
  std::string_view take_first(size_t count) {
    const std::string_view run = rest_.substr(0, count);
    rest_.remove_prefix(run.size());
    return run;
  }
  std::string_view take_any(std::string_view characters) {
    return take_first(rest_.find_first_not_of(characters));
  }
  std::string_view take_one_of(std::initializer_list<std::string_view> prefixes) {
    for (const std::string_view prefix : prefixes)
      if (rest_.starts_with(prefix)) return take_first(prefix.size());
    return {};
  }
  bool take(std::string_view prefix) { return !take_one_of({prefix}).empty(); }
  size_t run_between(char low, char high) const {
    return std::ranges::find_if(rest_, [=](char c) { return c < low || c > high; }) - rest_.begin();
  }
  std::string_view digits() { return take_first(run_between('0', '9')); }
  bool scan_digits(TimeField field) {
    fields_[field] = digits();
    return fields_.has(field);
  }

  /// Reads 202403, 20240331, and so on down to the second.
  bool scan_compact(DateStyle style) {
    const size_t length = run_between('0', '9');
    if (length < 6 || length > 14 || length % 2 != 0) return false;
    fields_[year] = take_first(4);
    if (style == DateStyle::compact_week && length == 6) fields_[week] = take_first(2);
    for (const TimeField field : {month, day, hour, minute, second})
      if (run_between('0', '9') > 0) fields_[field] = take_first(2);
    return true;
  }

  bool has_period() const { return fields_.has(quarter) || fields_.has(week); }

  bool scan_date() {
    while (count_ + (fields_.has(month_name) ? 1 : 0) + (has_period() ? 2 : 0) < 3) {
      take_any(" ,./-");
      if (rest_.empty()) break;
      if (const std::string_view number = digits(); !number.empty()) {
        numbers_[count_++] = number;
        if (const auto suffix = take_one_of({"st", "nd", "rd", "th"}); !suffix.empty())
          fields_[ordinal] = suffix;
      } else if (!scan_word()) {
        return false;
      }
    }
    return count_ > 0;
  }

  bool scan_word() {
    const std::string_view word = take_first(run_between('a', 'z'));
    if (word == "q" || word == "w") return scan_digits(word == "q" ? quarter : week);
    if (word == "m") return count_ == 1; // as in 2024M03
    const bool is_weekday = place_of_name(word, weekday_names) > 0;
    fields_[is_weekday ? weekday_name : month_name] = word;
    return is_weekday || place_of_name(word, month_names) > 0;
  }

  bool assign_numbers(DateStyle style) {
    std::span<std::string_view> numbers(numbers_.data(), count_);
    const bool year_first = numbers[0].size() == 4;
    if (year_first) std::ranges::reverse(numbers);
    fields_[year] = numbers.back();
    numbers = numbers.first(count_ - 1);
    if (has_period()) return numbers.empty() && !fields_.has(month_name);

    // What is left is the day, if there is one, and then the month, if it has no name.
    if (numbers.size() == 2 && !year_first && style == DateStyle::month_first)
      std::swap(numbers[0], numbers[1]);
    if (!fields_.has(month_name) && !numbers.empty()) {
      fields_[month] = numbers.back();
      numbers = numbers.first(numbers.size() - 1);
    }
    if (!numbers.empty()) fields_[day] = numbers[0];
    // In "03/24" or "24-Mar" the short number may as well be a day.
    const bool follows_name = fields_.has(month_name) && fields_[month_name].data() < fields_[year].data();
    return fields_[year].size() == 4 || fields_.has(day) || (follows_name && !fields_.has(ordinal));
  }

  bool scan_time_of_day() {
    if (!scan_digits(hour)) return false;
    for (const TimeField field : {minute, second})
      if (take(":") && !scan_digits(field)) return false;
    if (take(".") || take(",")) fields_[fraction] = digits();
    take_any(" \u00A0\u202F");
    fields_[meridiem] = take_one_of({"am", "pm"});
    return true;
  }

  void scan_zone() {
    take_any(" ");
    fields_[zone] = take_one_of({"z", "utc", "gmt"});
    if (rest_.starts_with('+') || rest_.starts_with('-'))
      fields_[zone] = take_first(rest_.find_first_not_of("0123456789:", 1));
  }

  std::string_view rest_;
  TimeFields fields_;
  std::array<std::string_view, 3> numbers_;
  size_t count_ = 0;
};

int small_number(std::string_view digits) {
  return digits.size() > 4 ? -1 : static_cast<int>(parse_whole_number(digits).value_or(-1));
}

} // namespace

int place_of_name(std::string_view word, std::span<const std::string_view> names) {
  const auto found =
      std::ranges::find_if(names, [&](std::string_view name) { return name.starts_with(word); });
  return word.size() < 3 || found == names.end() ? 0 : static_cast<int>(found - names.begin()) + 1;
}

std::optional<TimeFields> TimeFields::of_moment(std::string_view text, DateStyle style) {
  return TimeScanner(text).moment(style);
}

std::optional<TimeFields> TimeFields::of_time_of_day(std::string_view text) {
  return TimeScanner(text).time_of_day();
}

int TimeFields::number(TimeField field, int if_absent) const {
  return has(field) ? small_number((*this)[field]) : if_absent;
}

std::optional<std::chrono::sys_days> TimeFields::date(int latest_year) const {
  namespace chrono = std::chrono;
  using enum TimeField;
  const size_t digits = (*this)[year].size();
  if (digits != 2 && digits != 4) return std::nullopt;
  const chrono::year whole_year(digits == 4 ? number(year)
                                            : latest_year - (latest_year - number(year)) % 100);
  if (has(week)) {
    // ISO 8601 gives a week to the year that has its Thursday.
    const chrono::sys_days thursday = chrono::sys_days(whole_year / chrono::January / chrono::Thursday[1]) +
                                      chrono::weeks(number(week) - 1);
    if (chrono::year_month_day(thursday).year() != whole_year) return std::nullopt;
    return thursday - chrono::days(3);
  }
  int month_number = has(month_name) ? place_of_name((*this)[month_name], month_names) : number(month);
  if (has(quarter)) month_number = 3 * number(quarter) - 2;
  const int day_number = number(day, 1);
  if (month_number < 1 || month_number > 12 || day_number < 1 || day_number > 31) return std::nullopt;
  const chrono::year_month_day date = whole_year / month_number / day_number;
  return date.ok() ? std::optional(chrono::sys_days(date)) : std::nullopt;
}

std::optional<int64_t> TimeFields::time_of_day() const {
  using enum TimeField;
  int hours = number(hour, 0);
  const int minutes = number(minute, 0), seconds = number(second, 0);
  if (has(meridiem)) {
    if (hours < 1 || hours > 12) return std::nullopt;
    hours = hours % 12 + ((*this)[meridiem] == "pm" ? 12 : 0);
  }
  if (std::min({hours, minutes, seconds}) < 0 || hours > 24 || minutes > 59 || seconds > 60)
    return std::nullopt;
  if (hours == 24 && minutes + seconds > 0) return std::nullopt;
  // Only seconds may have a fraction. "13.30" could be 13:30 or 13.3 hours, and is not 0.3 s after 13:00.
  if (!has(second) && (*this)[fraction].find_first_not_of('0') != std::string_view::npos) return std::nullopt;
  std::string microseconds((*this)[fraction]);
  microseconds.resize(6, '0');
  return hours * ticks::hour + minutes * ticks::minute + seconds * ticks::second +
         *parse_whole_number(microseconds);
}

std::optional<int16_t> TimeFields::offset() const {
  const std::string_view text = (*this)[TimeField::zone];
  if (!text.starts_with('+') && !text.starts_with('-')) return 0;
  std::string digits(text.substr(1));
  std::erase(digits, ':');
  const int number = small_number(digits) * (digits.size() <= 2 ? 100 : 1);
  if (number < 0 || number > 1400 || number % 100 > 59) return std::nullopt;
  return (text[0] == '+' ? 1 : -1) * (number / 100 * 60 + number % 100);
}

std::optional<Moment> TimeFields::moment(int latest_year) const {
  const std::optional<std::chrono::sys_days> day = date(latest_year);
  const std::optional<int64_t> time = time_of_day();
  const std::optional<int16_t> minutes = offset();
  if (!day || !time || !minutes) return std::nullopt;
  return Moment::at_wall(midnight_of(*day) + *time, *minutes);
}

} // namespace fh::io
