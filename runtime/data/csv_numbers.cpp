#include "runtime/data/csv_numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace fh::io {
namespace {

bool take(std::string_view& text, std::string_view prefix) {
  const bool is_there = text.starts_with(prefix);
  if (is_there) text.remove_prefix(prefix.size());
  return is_there;
}

size_t leading_digits(std::string_view text) {
  return std::min(text.find_first_not_of("0123456789"), text.size());
}

bool take_thousands_mark(std::string_view& text, char decimal_mark) {
  const std::array<std::string_view, 6> marks{
      decimal_mark == '.' ? "," : ".", " ", "'", "’", "\u00A0", "\u202F"};
  return std::ranges::any_of(marks, [&](std::string_view mark) { return take(text, mark); });
}

/// Drops one of the signs, with the space beside it, from either end, and tells whether there was one.
bool drop_unit(std::string_view& text, std::initializer_list<std::string_view> signs) {
  const auto take_last = [&](std::string_view suffix) {
    const bool is_there = text.ends_with(suffix);
    if (is_there) text.remove_suffix(suffix.size());
    return is_there;
  };
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (text.empty() || (is_digit(text.front()) && is_digit(text.back()))) return false;
  constexpr std::array<std::string_view, 3> spaces{" ", "\u00A0", "\u202F"};
  for (const std::string_view sign : signs) {
    const bool is_before = take(text, sign);
    if (!is_before && !take_last(sign)) continue;
    for (const std::string_view space : spaces) is_before ? take(text, space) : take_last(space);
    return true;
  }
  return false;
}

bool drop_currency(std::string_view& text) { return drop_unit(text, {"$", "€", "£", "¥"}); }

bool take_minus(std::string_view& text) { return take(text, "-") || take(text, "−"); }

/// Takes the sign and the currency off a number, and tells whether it is negative. Accountants write a
/// negative amount in parentheses.
bool take_sign(std::string_view& text) {
  const bool is_enclosed = text.starts_with('(') && text.ends_with(')');
  if (is_enclosed) text = text.substr(1, text.size() - 2);
  const bool is_negative = is_enclosed || take_minus(text);
  if (!is_negative) take(text, "+");
  const bool has_currency = drop_currency(text);
  return is_negative || (has_currency && take_minus(text));
}

} // namespace

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 11> words{"",     "na", "n/a", "#n/a", "nan", "null",
                                                   "none", "-",  "?",   ".",    ".."};
  return cell.size() <= 4 && std::ranges::find(words, lower_case(cell)) != words.end();
}

std::optional<double> parse_number(std::string_view text, char decimal_mark) {
  // The accounting format of spreadsheets shows 0 as a dash beside the currency.
  if (std::string_view rest = text; drop_currency(rest) && rest == "-") return 0;
  std::string plain = take_sign(text) ? "-" : "";
  const bool is_percentage = drop_unit(text, {"%"});
  const size_t first_group = leading_digits(text);
  const bool may_be_grouped = first_group >= 1 && first_group <= 3 && text[0] != '0';
  plain += text.substr(0, first_group);
  text.remove_prefix(first_group);
  while (may_be_grouped && take_thousands_mark(text, decimal_mark)) {
    if (leading_digits(text) != 3) return std::nullopt;
    plain += text.substr(0, 3);
    text.remove_prefix(3);
  }
  if (take(text, {&decimal_mark, 1}))
    plain += '.';
  else if (first_group == 0 || text.starts_with('.'))
    return std::nullopt;
  plain.append(text).append(is_percentage ? "e-2" : "");

  double value = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  const bool is_whole_text = error == std::errc() && end == plain.data() + plain.size();
  return is_whole_text && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

bool is_number(std::string_view text) { return parse_number(text, '.') || parse_number(text, ','); }

std::optional<int64_t> parse_whole_number(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

char find_decimal_mark(const CsvTable& table, std::span<const size_t> columns, bool has_dotted_dates) {
  // "1.000" may be a thousand in a file that could come from a country with a decimal comma. Those write
  // their dates with dots, or keep the comma from between the cells.
  const bool may_be_foreign =
      has_dotted_dates || std::string_view(";\t|").find(table.delimiter()) != std::string_view::npos;
  // The mark that most cells use is chosen, so that a later error names the exceptional cell.
  int64_t points = 0, commas = 0;
  std::optional<std::pair<size_t, size_t>> doubtful;
  for (size_t row = 0; row < table.rows(); ++row)
    for (const size_t column : columns) {
      const std::string_view cell = table.cell(row, column);
      if (cell.find_first_of(".,") == std::string_view::npos) continue;
      const bool with_point = parse_number(cell, '.').has_value(),
                 with_comma = parse_number(cell, ',').has_value();
      points += with_point && !with_comma;
      commas += with_comma && !with_point;
      const bool is_usual = !may_be_foreign && cell.find(',') == std::string_view::npos;
      if (with_point && with_comma && !is_usual && !doubtful) doubtful.emplace(row, column);
    }
  if (points + commas == 0 && doubtful)
    table.fail(doubtful->first, doubtful->second,
               excerpt(table.cell(doubtful->first, doubtful->second)) +
                   R"( may hold a decimal mark or a thousands mark; set data.decimal to "point" or "comma")");
  return commas > points ? ',' : '.';
}

} // namespace fh::io
