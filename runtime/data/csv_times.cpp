#include "runtime/data/csv_times.h"

#include "runtime/data/csv_numbers.h"
#include "runtime/support/reals.h"

#include <algorithm>
#include <bitset>
#include <cmath>

namespace fh::io {
namespace {

/// Counts stay below this, so that their differences do not overflow.
constexpr int64_t max_count = INT64_MAX / 4;
constexpr double max_real_time = 2e12;
constexpr double serial_of_1970 = 25'569;

bool begins_with_year(std::string_view text) {
  return text.size() >= 4 && parse_whole_number(text.substr(0, 4));
}

std::optional<Moment> parse_moment(std::string_view lowered, DateStyle style) {
  const std::optional<TimeFields> fields = TimeFields::of_moment(lowered, style);
  return fields ? fields->moment() : std::nullopt;
}

/// Parses a spreadsheet's count of days. It is rounded to a second, since a time such as 8:00 is a third of a
/// day, which has no exact decimal.
std::optional<Moment> parse_serial(std::string_view text) {
  constexpr double serial_of_10000 = 2'958'466;
  const std::optional<double> days = parse_number(text, text.find(',') == std::string_view::npos ? '.' : ',');
  if (!days || *days < 0 || *days >= serial_of_10000) return std::nullopt;
  return Moment{std::llround((*days - serial_of_1970) * 86'400) * ticks::second};
}

/// Gives the year that ends the century of these two-digit years. They are taken to lie as close together as
/// they can, and to end before 2050: 65 to 72 are 1965 to 1972, and 98 to 03 are 1998 to 2003.
int latest_year_among(const std::bitset<100>& years) {
  int last = 49, longest = 0;
  for (int year = 0; year < 100; ++year) {
    int unused = 0;
    while (years[year] && !years[(year + unused + 1) % 100]) ++unused;
    if (unused > longest) last = year, longest = unused;
  }
  return last + (last < 50 ? 2000 : 1900) + longest / 2;
}

} // namespace

std::vector<std::string> Clock::cells(Moment moment) const {
  if (unit != Unit::date) return {standard_text(moment)};
  const bool is_hour_24 = (time_of_day ? *time_of_day : date).ends_day_at_24();
  const std::chrono::sys_days day = day_of(moment.wall() - (is_hour_24 ? 1 : 0));
  const int64_t time = moment.wall() - midnight_of(day);
  const int64_t in_first_cell = time_of_day ? 0 : time;
  const double days = static_cast<double>(midnight_of(day) + in_first_cell) / ticks::day;
  std::vector<std::string> cells{style == DateStyle::serial ? rounded_text(serial_of_1970 + days, 13)
                                                            : date.write(day, in_first_cell, moment.offset)};
  if (time_of_day) cells.push_back(time_of_day->write(day, time, moment.offset));
  return cells;
}

std::string Clock::text(Moment moment) const {
  const std::vector<std::string> parts = cells(moment);
  return parts.size() == 1 ? parts[0] : parts[0] + " " + parts[1];
}

std::string Clock::standard_text(Moment moment) const {
  if (unit == Unit::count) return std::to_string(moment.instant);
  if (unit == Unit::millionth) return real_text(static_cast<double>(moment.instant) / 1e6);
  const int64_t time = has_zone ? moment.instant : moment.wall();
  const std::string sample = std::string("2000-01-01") +
                             (io::time_of_day(time) != 0 || has_zone ? " 00:00:00" : "") +
                             (time % ticks::second != 0 ? ".000000" : "") + (has_zone ? "Z" : "");
  const std::string lowered = lower_case(sample);
  TimeSpelling iso;
  iso.learn(sample, lowered, *TimeFields::of_moment(lowered, style));
  return iso.write(day_of(time), io::time_of_day(time), 0);
}

std::optional<Cutoff> Clock::parse(std::string_view text) const {
  if (unit != Unit::date) {
    if (const auto count = parse_whole_number(text); count && unit == Unit::count) return Cutoff{*count};
    const std::optional<double> number = parse_number(text);
    if (!number || std::abs(*number) > max_real_time) return std::nullopt;
    return Cutoff{std::llround(unit == Unit::count ? std::ceil(*number) : *number * 1e6)};
  }
  if (const auto serial = parse_serial(text); serial && style == DateStyle::serial)
    return Cutoff{serial->instant};
  const std::string lowered = lower_case(text);
  const std::optional<TimeFields> fields = TimeFields::of_moment(lowered, style);
  const std::optional<Moment> moment = fields ? fields->moment(latest_year) : std::nullopt;
  if (!moment) return std::nullopt;
  // Where the file does not show whether the day or the month comes first, the text must.
  const std::optional<Moment> by_month = parse_moment(lowered, DateStyle::month_first);
  if (style == DateStyle::unknown && by_month && by_month->instant != moment->instant) return std::nullopt;
  const bool is_instant = has_zone && fields->has(TimeField::zone);
  return Cutoff{is_instant ? moment->instant : moment->wall(), is_instant};
}

TimeReader::TimeReader(const CsvTable& table, size_t column, const Format& format)
    : table_(table), column_(column), clock_{.unit = Clock::Unit::date, .style = format.style} {
  if (format.has_time_of_day) clock_.time_of_day.emplace();
  if (format.style == DateStyle::serial) return;
  std::string_view first;
  for (size_t row = 0; row < table.rows() && first.empty(); ++row) first = table.cell(row, column);
  const bool is_day = first.size() == 8 && parse_whole_number(first) && parse_moment(first, format.style);
  if (!format.has_time_of_day && !is_day && is_number(first)) {
    if (format.allows_compact && counts_weeks()) clock_.style = DateStyle::compact_week;
    clock_.is_compact =
        format.allows_compact && (clock_.style == DateStyle::compact_week || is_compact_throughout());
    if (!clock_.is_compact) settle_numbers();
    return;
  }
  clock_.has_dots = first.find('.') <= 2;
  if (format.style == DateStyle::unknown) settle_order();
  settle_short_years();
}

/// A count such as 202403 is a date only if every other count in the column is one too.
bool TimeReader::is_compact_throughout() const {
  for (size_t row = 0; row < table_.rows(); ++row) {
    const std::string_view cell = table_.cell(row, column_);
    if (!is_number(cell)) continue;
    if (!parse_whole_number(cell) || cell < "18" || cell >= "22" || !parse_moment(cell, clock_.style))
      return false;
  }
  return true;
}

/// Counts such as 202403 are weeks if all end in 00 to 53, and some end above 13, which could still be a
/// mistyped month.
bool TimeReader::counts_weeks() const {
  bool passes_months = false;
  for (size_t row = 0; row < table_.rows(); ++row) {
    const std::string_view cell = table_.cell(row, column_);
    if (!is_number(cell)) continue;
    const int64_t count = parse_whole_number(cell).value_or(0);
    if (count < 180'000 || count >= 220'000 || count % 100 > 53) return false;
    passes_months |= count % 100 > 13;
  }
  return passes_months;
}

void TimeReader::settle_numbers() {
  clock_.unit = Clock::Unit::count;
  for (size_t row = 0; row < table_.rows() && clock_.unit == Clock::Unit::count; ++row)
    if (const std::string_view cell = table_.cell(row, column_); !parse_whole_number(cell) && is_number(cell))
      clock_.unit = Clock::Unit::millionth;
  if (clock_.unit == Clock::Unit::millionth) decimal_mark_ = find_decimal_mark(table_, {&column_, 1});
}

void TimeReader::settle_order() {
  int64_t lead_of_days = 0;
  std::optional<size_t> doubtful;
  for (size_t row = 0; row < table_.rows(); ++row) {
    if (begins_with_year(table_.cell(row, column_))) continue;
    const std::string text = lower_case(table_.cell(row, column_));
    const auto by_day = parse_moment(text, DateStyle::day_first),
               by_month = parse_moment(text, DateStyle::month_first);
    lead_of_days += (by_day ? 1 : 0) - (by_month ? 1 : 0);
    // A date with dots, such as 01.02.2024, is taken to have the day first, so it is not ambiguous.
    const bool has_dots = text.find('.') <= 2;
    if (by_day && by_month && by_day->instant != by_month->instant && !has_dots && !doubtful) doubtful = row;
  }
  if (lead_of_days == 0 && doubtful)
    table_.fail(
        *doubtful, column_,
        excerpt(table_.cell(*doubtful, column_)) +
            R"( may begin with the day or the month; set data.dates to "day-first" or "month-first")");
  if (lead_of_days != 0 || clock_.has_dots)
    clock_.style = lead_of_days < 0 ? DateStyle::month_first : DateStyle::day_first;
}

void TimeReader::settle_short_years() {
  std::bitset<100> years;
  // From "Jan-05" the next row goes on to "Feb-05". If it goes on to "Jan-06", the numbers are days.
  int64_t new_months = 0, new_numbers = 0;
  std::pair<int, int> before;
  size_t example = 0;
  for (size_t row = 0; row < table_.rows(); ++row) {
    if (begins_with_year(table_.cell(row, column_))) continue;
    const std::string text = lower_case(table_.cell(row, column_));
    const std::optional<TimeFields> fields = TimeFields::of_moment(text, clock_.style);
    if (!fields || (*fields)[TimeField::year].size() != 2) continue;
    years.set(fields->number(TimeField::year));
    if (fields->has(TimeField::day) || !fields->has(TimeField::month_name)) continue;
    const std::pair now(place_of_name((*fields)[TimeField::month_name], month_names),
                        fields->number(TimeField::year));
    if (before.first != 0 && now != before) ++(now.first != before.first ? new_months : new_numbers);
    before = now;
    example = row;
  }
  if (new_numbers > new_months)
    table_.fail(example, column_,
                excerpt(table_.cell(example, column_)) + " may be a day with no year; write years in full");
  clock_.latest_year = latest_year_among(years);
}

Moment TimeReader::read_number(size_t row) const {
  const std::string_view cell = table_.cell(row, column_);
  if (clock_.unit == Clock::Unit::count) {
    if (const auto count = parse_whole_number(cell); count && *count > -max_count && *count < max_count)
      return {*count};
  } else if (const auto number = parse_number(cell, decimal_mark_);
             number && std::abs(*number) <= max_real_time) {
    return {std::llround(*number * 1e6)};
  }
  table_.fail(row, column_, excerpt(cell) + " is not a time like those above it");
}

Moment TimeReader::read_date(size_t row) {
  const std::string_view cell = table_.cell(row, column_);
  const std::string lowered = lower_case(cell);
  if (clock_.style == DateStyle::serial) {
    if (const std::optional<Moment> moment = parse_serial(cell)) return *moment;
  } else if (const std::optional<TimeFields> fields = TimeFields::of_moment(lowered, clock_.style)) {
    if (const std::optional<Moment> moment = fields->moment(clock_.latest_year)) {
      clock_.date.learn(cell, lowered, *fields);
      clock_.has_zone |= fields->has(TimeField::zone);
      return *moment;
    }
  }
  if (clock_.style == DateStyle::compact_week && !cell.empty())
    table_.fail(row, column_, excerpt(cell) + " is no week of ISO 8601; give each week's first day instead");
  table_.fail(row, column_,
              cell.empty() ? "the time is empty"
                           : excerpt(cell) + " is not a date such as 2024-03-31 or 2024-03-31 13:30");
}

int64_t TimeReader::read_time_of_day(size_t row) {
  const std::string_view cell = table_.cell(row, column_ + 1);
  const std::string lowered = lower_case(cell);
  const std::optional<TimeFields> fields = TimeFields::of_time_of_day(lowered);
  const std::optional<int64_t> time = fields ? fields->time_of_day() : std::nullopt;
  if (!time) table_.fail(row, column_ + 1, excerpt(cell) + " is not an hour or a time of day");
  clock_.time_of_day->learn(cell, lowered, *fields);
  return *time;
}

Moment TimeReader::read(size_t row) {
  if (clock_.unit != Clock::Unit::date) return read_number(row);
  Moment moment = read_date(row);
  if (clock_.time_of_day) moment.instant += read_time_of_day(row);
  return moment;
}

} // namespace fh::io
