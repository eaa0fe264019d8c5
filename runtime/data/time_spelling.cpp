#include "runtime/data/time_spelling.h"

#include <algorithm>

namespace fh::io {
namespace {

std::string padded(int64_t value, size_t width) {
  const std::string digits = std::to_string(value);
  return std::string(width - std::min(width, digits.size()), '0') + digits;
}

/// Gives a word the capitals of a sample: none, the first, or all.
std::string in_case_of(std::string_view sample, std::string_view word) {
  std::string result(word);
  for (size_t i = 0; i < result.size(); ++i)
    if (const char model = sample[std::min<size_t>(i, 1)]; model >= 'A' && model <= 'Z')
      result[i] += 'A' - 'a';
  return result;
}

std::string_view ordinal_suffix(unsigned day) {
  constexpr std::array<std::string_view, 4> suffixes{"th", "st", "nd", "rd"};
  return suffixes[day % 10 > 3 || day / 10 == 1 ? 0 : day % 10];
}

std::string zone_text(const std::string& sample, int16_t offset) {
  const bool is_word = sample[0] != '+' && sample[0] != '-';
  if (is_word && offset == 0) return sample;
  const int minutes = std::abs(offset);
  std::string hours = (offset < 0 ? "-" : "+") + padded(minutes / 60, 2);
  if (!is_word && sample.size() <= 3 && minutes % 60 == 0) return hours;
  return hours + (is_word || sample.find(':') != std::string::npos ? ":" : "") + padded(minutes % 60, 2);
}

} // namespace

void TimeSpelling::learn(std::string_view cell, std::string_view lowered, const TimeFields& fields) {
  std::array<TimeField, time_field_count> present{};
  size_t count = 0;
  for (size_t i = 0; i < time_field_count; ++i) {
    const auto field = static_cast<TimeField>(i);
    const std::string_view text = fields[field];
    if (text.empty()) continue;
    present[count++] = field;
    size_t whole = 2;
    if (field == TimeField::month_name) whole = month_names[place_of_name(text, month_names) - 1].size();
    if (field == TimeField::weekday_name)
      whole = weekday_names[place_of_name(text, weekday_names) - 1].size();
    Form& form = forms_[i];
    form = {std::max(form.widest, text.size()), form.is_short || text.size() < whole,
            form.has_leading_zero || (text.size() > 1 && text[0] == '0')};
  }
  has_hour_0_ |= fields.number(TimeField::hour) == 0;
  has_hour_24_ |= fields.number(TimeField::hour) == 24;
  if (count <= field_count_) return;

  field_count_ = count;
  pieces_.clear();
  const auto start_of = [&](TimeField field) -> size_t { return fields[field].data() - lowered.data(); };
  const std::span<TimeField> in_order(present.data(), count);
  std::ranges::sort(in_order, std::less(), start_of);
  size_t done = 0;
  for (const TimeField field : in_order) {
    pieces_.push_back({std::nullopt, std::string(cell.substr(done, start_of(field) - done))});
    pieces_.push_back({field, std::string(cell.substr(start_of(field), fields[field].size()))});
    done = start_of(field) + fields[field].size();
  }
  pieces_.push_back({std::nullopt, std::string(cell.substr(done))});
}

std::string TimeSpelling::number(TimeField field, int64_t value) const {
  using enum TimeField;
  // If no month or no day is below ten, the other of the two shows whether there would be a zero.
  const bool borrows = (field == month || field == day) && !form_of(field).has_leading_zero;
  const bool is_short = form_of(field).is_short || (borrows && form_of(field == day ? month : day).is_short);
  const bool is_ordinal = field == day && form_of(ordinal).widest > 0;
  return padded(value, is_short || is_ordinal ? 1 : 2);
}

std::string TimeSpelling::name(const Piece& piece, std::string_view whole) const {
  const Form& form = form_of(*piece.field);
  return in_case_of(piece.sample, form.is_short || form.widest == 3 ? whole.substr(0, 3) : whole);
}

std::string TimeSpelling::date_field(const Piece& piece, std::chrono::sys_days day) const {
  namespace chrono = std::chrono;
  // ISO 8601 gives a week to the year that has its Thursday.
  if (form_of(TimeField::week).widest > 0) day += chrono::days(3 - static_cast<int>(weekday_of(day)));
  const chrono::year_month_day date(day);
  const auto year = static_cast<int>(date.year());
  const auto month = static_cast<unsigned>(date.month());
  const TimeField field = *piece.field;
  switch (field) {
  case TimeField::year: return piece.sample.size() == 2 ? padded(year % 100, 2) : padded(year, 4);
  case TimeField::quarter: return number(field, (month + 2) / 3);
  case TimeField::month: return number(field, month);
  case TimeField::month_name: return name(piece, month_names[month - 1]);
  case TimeField::week: return number(field, (day - chrono::sys_days(date.year() / 1 / 1)).count() / 7 + 1);
  case TimeField::day: return number(field, static_cast<unsigned>(date.day()));
  case TimeField::ordinal: return in_case_of(piece.sample, ordinal_suffix(static_cast<unsigned>(date.day())));
  default: return name(piece, weekday_names[weekday_of(day)]);
  }
}

std::string TimeSpelling::time_field(const Piece& piece, int64_t time) const {
  const int64_t hours = time / ticks::hour;
  const TimeField field = *piece.field;
  switch (field) {
  case TimeField::hour:
    return number(field, form_of(TimeField::meridiem).widest > 0 ? (hours + 11) % 12 + 1 : hours);
  case TimeField::minute: return number(field, time / ticks::minute % 60);
  case TimeField::second: return number(field, time / ticks::second % 60);
  case TimeField::meridiem: return in_case_of(piece.sample, hours < 12 ? "am" : "pm");
  default:
    std::string digits = padded(time % ticks::second, 6);
    digits.resize(form_of(field).widest, '0');
    return digits;
  }
}

std::string TimeSpelling::write(std::chrono::sys_days day, int64_t time_of_day, int16_t offset) const {
  std::string text;
  for (const Piece& piece : pieces_) {
    if (!piece.field)
      text += piece.sample;
    else if (piece.field == TimeField::zone)
      text += zone_text(piece.sample, offset);
    else
      text += *piece.field < TimeField::hour ? date_field(piece, day) : time_field(piece, time_of_day);
  }
  return text;
}

} // namespace fh::io
