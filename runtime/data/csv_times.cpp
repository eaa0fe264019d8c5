#include "runtime/data/csv_values.h"
#include "runtime/support/reals.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdio>

namespace fh::io {
namespace {

namespace chrono = std::chrono;

constexpr int64_t minute = 60 * Clock::second;
constexpr int64_t hour = 60 * minute;

class Scanner {
public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool done() const { return rest_.empty(); }
  std::string_view take_any(std::string_view characters) {
    const std::string_view run = rest_.substr(0, rest_.find_first_not_of(characters));
    rest_.remove_prefix(run.size());
    return run;
  }
  std::string_view digits() { return take_any("0123456789"); }
  std::string_view word() { return take_any("abcdefghijklmnopqrstuvwxyz"); }
  bool take(std::string_view prefix) {
    const bool is_there = rest_.starts_with(prefix);
    if (is_there) rest_.remove_prefix(prefix.size());
    return is_there;
  }

private:
  std::string_view rest_;
};

std::optional<int64_t> whole_number(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

/// Parses one to four digits, and gives -1 for anything else.
int small_number(std::string_view digits) {
  return digits.size() > 4 ? -1 : static_cast<int>(whole_number(digits).value_or(-1));
}

/// Gives the place, from 1, of the name that `word` abbreviates to three letters or more, or 0 if there is
/// none.
int place_among(std::string_view word, std::initializer_list<std::string_view> names) {
  const auto found =
      std::ranges::find_if(names, [&](std::string_view name) { return name.starts_with(word); });
  return word.size() < 3 || found == names.end() ? 0 : static_cast<int>(found - names.begin()) + 1;
}

struct DateParts {
  std::vector<std::string_view> numbers;
  int named_month = 0;
};

std::optional<DateParts> scan_date(Scanner& scanner) {
  DateParts parts;
  while (parts.numbers.size() + (parts.named_month > 0 ? 1 : 0) < 3) {
    scanner.take_any(" ,./-");
    if (scanner.done()) break;
    if (const std::string_view digits = scanner.digits(); digits.size() == 8 && parts.numbers.empty()) {
      parts.numbers = {digits.substr(0, 4), digits.substr(4, 2), digits.substr(6)};
    } else if (!digits.empty()) {
      parts.numbers.push_back(digits);
      for (const std::string_view ordinal : {"st", "nd", "rd", "th"}) scanner.take(ordinal);
    } else if (const std::string_view word = scanner.word();
               place_among(word, {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday",
                                  "sunday"}) == 0) {
      parts.named_month = place_among(word, {"january", "february", "march", "april", "may", "june", "july",
                                             "august", "september", "october", "november", "december"});
      if (parts.named_month == 0) return std::nullopt;
    }
  }
  return parts;
}

std::optional<int64_t> midnight_of(DateParts parts, DateStyle style) {
  std::vector<std::string_view>& numbers = parts.numbers;
  if (numbers.empty()) return std::nullopt;
  const bool year_first = numbers[0].size() == 4;
  if (year_first) std::ranges::reverse(numbers);
  const std::string_view year_digits = numbers.back();
  numbers.pop_back();
  // What is left is the day, if there is one, and then the month, if it has no name.
  if (numbers.size() == 2 && !year_first && style == DateStyle::month_first)
    std::swap(numbers[0], numbers[1]);
  int month = parts.named_month;
  if (month == 0 && !numbers.empty()) {
    month = small_number(numbers.back());
    numbers.pop_back();
  }
  const int day = numbers.empty() ? 1 : small_number(numbers[0]);
  int year = small_number(year_digits);
  if (year_digits.size() == 2 && !numbers.empty())
    year += year < 69 ? 2000 : 1900; // as POSIX has it
  else if (year_digits.size() != 4)
    return std::nullopt;
  if (month < 1 || month > 12 || day < 1 || day > 31) return std::nullopt;
  const chrono::year_month_day date = chrono::year(year) / month / day;
  if (!date.ok()) return std::nullopt;
  return chrono::sys_days(date).time_since_epoch().count() * Clock::day;
}

std::optional<int64_t> scan_time_of_day(Scanner& scanner) {
  int hours = small_number(scanner.digits());
  const int minutes = scanner.take(":") ? small_number(scanner.digits()) : 0;
  const int seconds = scanner.take(":") ? small_number(scanner.digits()) : 0;
  std::string fraction(scanner.take(".") || scanner.take(",") ? scanner.digits() : "");
  fraction.resize(6, '0');
  scanner.take_any(" \u00A0\u202F");
  if (const bool is_pm = scanner.take("pm"); is_pm || scanner.take("am")) {
    if (hours < 1 || hours > 12) return std::nullopt;
    hours = hours % 12 + (is_pm ? 12 : 0);
  }
  if (std::min({hours, minutes, seconds}) < 0 || hours > 24 || minutes > 59 || seconds > 60)
    return std::nullopt;
  if (hours == 24 && minutes + seconds > 0) return std::nullopt;
  return hours * hour + minutes * minute + seconds * Clock::second + *whole_number(fraction);
}

struct Moment {
  int64_t time = 0;
  bool has_zone = false;
};

std::optional<Moment> parse_moment(std::string_view text, DateStyle style) {
  Scanner scanner(text);
  const std::optional<DateParts> parts = scan_date(scanner);
  const std::optional<int64_t> midnight = parts ? midnight_of(*parts, style) : std::nullopt;
  if (!midnight) return std::nullopt;
  scanner.take_any(" ,t_");
  if (scanner.done()) return Moment{*midnight};
  const std::optional<int64_t> time_of_day = scan_time_of_day(scanner);
  if (!time_of_day) return std::nullopt;

  Moment moment{*midnight + *time_of_day};
  scanner.take_any(" ");
  moment.has_zone = scanner.take("z") || scanner.take("utc") || scanner.take("gmt");
  if (const bool is_east = scanner.take("+"); is_east || scanner.take("-")) {
    std::string digits(scanner.digits());
    if (scanner.take(":")) digits += scanner.digits();
    const int offset = small_number(digits) * (digits.size() <= 2 ? 100 : 1);
    if (offset < 0 || offset > 1400 || offset % 100 > 59) return std::nullopt;
    moment = {moment.time - (is_east ? 1 : -1) * (offset / 100 * hour + offset % 100 * minute), true};
  }
  return scanner.done() ? std::optional(moment) : std::nullopt;
}

/// Parses a spreadsheet's count of days. It is rounded to a second, since a time such as 8:00 is a third of a
/// day, which has no exact decimal.
std::optional<Moment> parse_serial(std::string_view text) {
  constexpr double days_to_1970 = 25'569, days_to_10000 = 2'958'466;
  const std::optional<double> days = parse_number(text, text.find(',') == std::string_view::npos ? '.' : ',');
  if (!days || *days < 0 || *days >= days_to_10000) return std::nullopt;
  return Moment{std::llround((*days - days_to_1970) * 86'400) * Clock::second};
}

chrono::year_month_day date_of(int64_t time) {
  return chrono::floor<chrono::days>(chrono::sys_time<chrono::microseconds>(chrono::microseconds(time)));
}

/// Months differ in length, so a monthly series is counted in them.
void count_in_months_if_monthly(Times& times) {
  if (times.clock.has_time_of_day) return;
  const chrono::day first = date_of(times.values[0]).day();
  const auto is_last = [](int64_t time) { return date_of(time + Clock::day).day() == chrono::day(1); };
  const bool all_last = std::ranges::all_of(times.values, is_last);
  if (!all_last &&
      !std::ranges::all_of(times.values, [&](int64_t time) { return date_of(time).day() == first; }))
    return;
  times.clock = {.unit = Clock::Unit::month, .day_of_month = all_last ? 31 : static_cast<unsigned>(first)};
  for (int64_t& time : times.values) {
    const chrono::year_month_day date = date_of(time);
    time = static_cast<int>(date.year()) * 12 + static_cast<int>(static_cast<unsigned>(date.month())) - 1;
  }
}

Times read_counts(const CsvTable& table, size_t column) {
  Times times;
  constexpr int64_t limit = INT64_MAX / 4; // so that differences do not overflow
  for (size_t row = 0; row < table.rows(); ++row)
    if (const auto count = whole_number(table.cell(row, column)); count && *count > -limit && *count < limit)
      times.values.push_back(*count);
  if (times.values.size() == table.rows()) return times;

  times = {.clock = {.unit = Clock::Unit::millionth}};
  const char mark = find_decimal_mark(table, {&column, 1});
  for (size_t row = 0; row < table.rows(); ++row) {
    const std::optional<double> number = parse_number(table.cell(row, column), mark);
    if (!number || std::abs(*number) > 2e12)
      table.fail(row, column, excerpt(table.cell(row, column)) + " is not a time like those above it");
    times.values.push_back(std::llround(*number * 1e6));
  }
  return times;
}

DateStyle find_style(const CsvTable& table, size_t column) {
  int64_t lead_of_days = 0;
  std::optional<size_t> doubtful;
  for (size_t row = 0; row < table.rows(); ++row) {
    const std::string text = lower_case(table.cell(row, column));
    const auto by_day = parse_moment(text, DateStyle::day_first),
               by_month = parse_moment(text, DateStyle::month_first);
    lead_of_days += (by_day ? 1 : 0) - (by_month ? 1 : 0);
    // A date with dots, such as 01.02.2024, is taken to have the day first, so it is not ambiguous.
    const bool has_dots = text.find('.') <= 2;
    if (by_day && by_month && by_day->time != by_month->time && !has_dots && !doubtful) doubtful = row;
  }
  if (lead_of_days == 0 && doubtful)
    table.fail(*doubtful, column,
               excerpt(table.cell(*doubtful, column)) +
                   R"( may begin with the day or the month; set data.dates to "day-first" or "month-first")");
  return lead_of_days < 0 ? DateStyle::month_first : DateStyle::day_first;
}

int64_t read_time_of_day(const CsvTable& table, size_t row, size_t column) {
  const std::string text = lower_case(table.cell(row, column));
  Scanner scanner(text);
  const std::optional<int64_t> time = scan_time_of_day(scanner);
  if (!time || !scanner.done())
    table.fail(row, column, excerpt(table.cell(row, column)) + " is not an hour or a time of day");
  return *time;
}

} // namespace

std::string Clock::text(int64_t time) const {
  if (unit == Unit::count) return std::to_string(time);
  if (unit == Unit::millionth) return real_text(static_cast<double>(time) / 1e6);
  chrono::year_month_day date = date_of(time);
  if (unit == Unit::month) {
    const chrono::year_month month =
        chrono::year(static_cast<int>(time / 12)) / static_cast<int>(time % 12 + 1);
    date = month / std::min(chrono::day(day_of_month), (month / chrono::last).day());
  }
  const int64_t rest = (time % day + day) % day;
  std::array<char, 80> digits{};
  const int length = std::snprintf(digits.data(), digits.size(), "%04d-%02u-%02u %02d:%02d:%02d.%06d",
                                   static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                                   static_cast<unsigned>(date.day()), static_cast<int>(rest / hour),
                                   static_cast<int>(rest / minute % 60), static_cast<int>(rest / second % 60),
                                   static_cast<int>(rest % second));
  const std::string full(digits.data(), length);
  if (!has_time_of_day) return full.substr(0, full.find(' '));
  return (rest % second == 0 ? full.substr(0, full.find('.')) : full) + (is_utc ? "Z" : "");
}

Times read_times(const CsvTable& table, size_t column, std::optional<size_t> time_of_day, DateStyle style) {
  const std::string_view first = table.cell(0, column);
  const bool is_compact_date = first.size() == 8 && whole_number(first) && parse_moment(first, style);
  if (!time_of_day && !is_compact_date && style != DateStyle::serial &&
      (parse_number(first, '.') || parse_number(first, ',')))
    return read_counts(table, column);

  if (style == DateStyle::unknown) style = find_style(table, column);
  Times times{.clock = {.unit = Clock::Unit::microsecond}};
  for (size_t row = 0; row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, column);
    const std::optional<Moment> moment =
        style == DateStyle::serial ? parse_serial(cell) : parse_moment(lower_case(cell), style);
    if (!moment)
      table.fail(row, column,
                 cell.empty() ? "the time is empty"
                              : excerpt(cell) + " is not a date such as 2024-03-31 or 2024-03-31 13:30");
    const int64_t time = moment->time + (time_of_day ? read_time_of_day(table, row, *time_of_day) : 0);
    times.values.push_back(time);
    times.clock.is_utc |= moment->has_zone;
    times.clock.has_time_of_day |= time % Clock::day != 0;
  }
  count_in_months_if_monthly(times);
  return times;
}

} // namespace fh::io
