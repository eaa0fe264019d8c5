#include "runtime/data/csv_values.h"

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

} // namespace

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 9> words{"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"};
  return cell.size() <= 4 && std::ranges::find(words, lower_case(cell)) != words.end();
}

std::optional<double> parse_number(std::string_view text, char decimal_mark) {
  std::string plain = take(text, "-") || take(text, "−") ? "-" : "";
  if (plain.empty()) take(text, "+");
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
  plain += text;

  double value = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  const bool is_whole_text = error == std::errc() && end == plain.data() + plain.size();
  return is_whole_text && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

char find_decimal_mark(const CsvTable& table, std::span<const size_t> columns) {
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
      // "1.000" counts as ambiguous only in a file with semicolons, since those come from locales in which it
      // may mean a thousand.
      const bool is_usual = table.delimiter() != ';' && cell.find(',') == std::string_view::npos;
      if (with_point && with_comma && !is_usual && !doubtful) doubtful.emplace(row, column);
    }
  if (points + commas == 0 && doubtful)
    table.fail(doubtful->first, doubtful->second,
               excerpt(table.cell(doubtful->first, doubtful->second)) +
                   R"( may hold a decimal mark or a thousands mark; set data.decimal to "point" or "comma")");
  return commas > points ? ',' : '.';
}

} // namespace fh::io
