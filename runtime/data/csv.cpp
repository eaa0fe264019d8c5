// Reads CSV, and detects its delimiter and its header row. Each delimiter is tried on each of the first
// lines, and the row that names the most of the wanted columns wins. So a file that begins with the title
// "Sales, 2024" and then "date;units" is read with semicolons from line 2.
#include "runtime/data/csv.h"

#include "runtime/data/csv_numbers.h"
#include "runtime/support/nearest.h"
#include "runtime/support/text_file.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <stdexcept>

namespace fh::io {
namespace {

using std::to_string;
using Fields = std::vector<std::string>;

constexpr int64_t max_header_line = 1000;
constexpr size_t max_columns = 100'000;
constexpr std::string_view too_many_columns = "the row is over the limit of 100,000 columns";
constexpr char no_delimiter = '\n';

std::string_view trimmed(std::string_view text) {
  for (size_t before = SIZE_MAX; text.size() < before;) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\xC2\xA0", "\xE2\x80\x8B", "\xEF\xBB\xBF"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

class RowReader {
public:
  RowReader(std::string_view text, char delimiter) : rest_(text), delimiter_(delimiter) {}

  bool done() const { return rest_.empty(); }
  size_t bytes_left() const { return rest_.size(); }
  int64_t line() const { return line_; }
  bool is_at_quote() const { return rest_.starts_with('"'); }

  /// Reads a row into `fields`. It gives an empty text, or else says what is wrong with the last field.
  std::string_view read(Fields& fields) {
    fields.clear();
    for (bool more = true; more;) {
      if (fields.size() == max_columns) return too_many_columns;
      while (rest_.starts_with(' ')) rest_.remove_prefix(1);
      std::string& field = fields.emplace_back();
      if (!take('"')) {
        field = trimmed(take_plain());
      } else {
        if (!take_quoted(field)) return "a quote is opened and never closed";
        if (!trimmed(take_plain()).empty()) return "text follows the closing quote";
      }
      more = delimiter_ != no_delimiter && take(delimiter_);
    }
    skip_line();
    return {};
  }

  void skip_line() {
    while (!done() && !at_line_end(0)) rest_.remove_prefix(1);
    take('\r');
    take('\n');
    ++line_;
  }

private:
  bool at_line_end(size_t at) const { return rest_[at] == '\n' || rest_[at] == '\r'; }

  bool take(char wanted) {
    const bool is_there = rest_.starts_with(wanted);
    if (is_there) rest_.remove_prefix(1);
    return is_there;
  }

  std::string_view take_plain() {
    size_t length = 0;
    while (length < rest_.size() && rest_[length] != delimiter_ && !at_line_end(length)) ++length;
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return text;
  }

  bool take_quoted(std::string& field) {
    for (size_t quote = rest_.find('"'); quote != std::string_view::npos; quote = rest_.find('"')) {
      field += rest_.substr(0, quote);
      rest_.remove_prefix(quote + 1);
      if (!take('"')) {
        line_ += std::ranges::count(field, '\n');
        field = std::string(trimmed(field));
        return true;
      }
      field += '"';
    }
    return false;
  }

  std::string_view rest_;
  char delimiter_;
  int64_t line_ = 1;
};

struct Header {
  Fields headings;
  int64_t line = 0;
  size_t matches = 0;
  char delimiter = ',';
  RowReader below{"", ','};
  std::string_view limit_met = {}; ///< This names a limit that may have hidden the real header.

  /// Rows are ranked by the wanted columns that they name, and then by width, so that an error can still
  /// point to the likeliest header.
  auto merit() const { return std::pair(matches, headings.size()); }
};

std::set<std::string> in_lower_case(const Fields& names) {
  std::set<std::string> lowered;
  for (const std::string& name : names) lowered.insert(lower_case(name));
  return lowered;
}

Header likeliest_header(std::string_view text, const Fields& columns) {
  const std::set<std::string> wanted = in_lower_case(columns);
  Header best;
  bool has_wide_row = false, has_more_lines = false;
  for (const char delimiter : {no_delimiter, ',', ';', '\t', '|', ' '}) {
    // With stray quotes, the row that begins on each line may run to the end of the file. The bytes read are
    // limited so that this cannot take quadratic time.
    size_t bytes_read = 0;
    for (RowReader reader(text, delimiter); !reader.done() && bytes_read <= (4 * text.size()) + 65'536;
         reader.skip_line()) {
      if (reader.line() > max_header_line) {
        has_more_lines = true;
        break;
      }
      // A space is a delimiter only in the form that R's write.table gives, with the names in quotes.
      if (delimiter == ' ' && !reader.is_at_quote()) continue;
      Header row{.line = reader.line(), .delimiter = delimiter, .below = reader};
      const std::string_view fault = row.below.read(row.headings);
      bytes_read += reader.bytes_left() - row.below.bytes_left();
      has_wide_row |= fault == too_many_columns;
      if (!fault.empty()) continue;
      const std::set<std::string> present = in_lower_case(row.headings);
      row.matches =
          std::ranges::count_if(wanted, [&](const std::string& name) { return present.contains(name); });
      const bool has_all = row.matches == wanted.size();
      if (row.merit() > best.merit()) best = std::move(row);
      if (has_all) break;
    }
  }
  if (has_wide_row)
    best.limit_met = "; a row that is over the limit of 100,000 columns cannot be the header";
  else if (has_more_lines && best.matches == 0)
    best.limit_met = "; the header must lie within the first 1,000 lines";
  return best;
}

std::string text_of(std::string_view bytes, const std::string& name) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0"))
    throw std::runtime_error(name + " is a workbook or an archive; save the sheet as CSV");
  std::string text = decode_text(bytes, name);
  if (text.find('\0') != std::string::npos)
    throw std::runtime_error(name + " is not a CSV file: it is binary, or UTF-16 with no byte order mark");
  if (text.ends_with('\x1A')) text.pop_back(); // DOS's end of file
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) throw std::runtime_error(name + " is empty");
  return as_utf8(text);
}

size_t filled_width(const Fields& fields) {
  size_t width = fields.size();
  while (width > 0 && fields[width - 1].empty()) --width;
  return width;
}

/// pandas writes a header of several levels as a row for each, and then a row with the name of the first
/// column alone: "Price,Close", "Ticker,XYZ" and "Date,". The first level names the other columns.
void merge_levels(Header& header) {
  constexpr int max_levels = 4;
  RowReader below = header.below;
  Fields fields;
  for (int level = 1; level <= max_levels; ++level) {
    if (!below.read(fields).empty() || fields.size() != header.headings.size() ||
        std::ranges::any_of(fields, is_number))
      return;
    if (level == 1 || filled_width(fields) != 1) continue;
    const bool is_name = fields[0].find_first_of("0123456789") == std::string::npos;
    Fields first_row;
    if (RowReader data = below;
        !is_name || !data.read(first_row).empty() || std::ranges::none_of(first_row, is_number))
      return;
    header.headings[0] = fields[0];
    header.below = below;
    return;
  }
}

/// R's write.table begins each row with its name, and gives that column no heading. In a file of commas, such
/// an extra cell could come from a decimal comma, so there the names must be in quotes, as R puts them.
bool has_row_names(const Header& header) {
  constexpr size_t sample_rows = 20;
  std::set<std::string> names;
  Fields fields;
  for (RowReader below = header.below; !below.done() && names.size() < sample_rows;) {
    const bool is_quoted = below.is_at_quote();
    if (!below.read(fields).empty()) return false;
    if (filled_width(fields) == 0) continue;
    if ((header.delimiter == ',' && !is_quoted) || filled_width(fields) != header.headings.size() + 1 ||
        !names.insert(fields[0]).second)
      return false;
  }
  return !names.empty();
}

/// Finds each column among the headings, and prefers an exact match to one that differs in upper and lower
/// case. `line` begins the message if the header lacks a column, or has it twice.
std::vector<size_t> places_of(const Fields& columns, const Header& header, const std::string& line) {
  const Fields& headings = header.headings;
  std::map<std::string_view, std::vector<size_t>> places_of_heading;
  std::map<std::string, std::string_view> first_spelling;
  for (size_t place = 0; place < headings.size(); ++place) {
    places_of_heading[headings[place]].push_back(place);
    first_spelling.emplace(lower_case(headings[place]), headings[place]);
  }
  std::vector<size_t> places;
  for (const std::string& column : columns) {
    const auto alike = first_spelling.find(lower_case(column));
    if (alike == first_spelling.end()) {
      Fields shortened = headings;
      for (std::string& heading : shortened) heading.resize(std::min<size_t>(heading.size(), 80));
      throw std::runtime_error(line + ": the header has no column " + excerpt(column) +
                               suggest(column, shortened) + std::string(header.limit_met));
    }
    const std::vector<size_t>& found =
        places_of_heading.at(places_of_heading.contains(column) ? std::string_view(column) : alike->second);
    if (found.size() > 1)
      throw std::runtime_error(line + ": the header has the column " + excerpt(column) + " twice");
    places.push_back(found[0]);
  }
  return places;
}

} // namespace

CsvTable::CsvTable(std::string_view bytes, std::string name, std::vector<std::string> columns)
    : name_(std::move(name)), columns_(std::move(columns)) {
  const std::string text = text_of(bytes, name_);
  Header header = likeliest_header(text, columns_);
  merge_levels(header);
  if (has_row_names(header)) header.headings.emplace(header.headings.begin());
  delimiter_ = header.delimiter;
  headings_ = header.headings;
  const auto at = [&](int64_t line) { return name_ + ", line " + to_string(line); };
  places_ = places_of(columns_, header, at(header.line));

  // Growing would hold each of these twice for a moment. Room that stays unused takes no memory.
  const size_t most_rows = std::ranges::count(text, '\n') + 1;
  cells_.reserve(text.size());
  lines_.reserve(most_rows);
  cell_starts_.reserve(std::min(most_rows * columns_.size(), text.size()) + 1);

  const size_t width = filled_width(header.headings);
  Fields first, last;
  for (Fields fields; !header.below.done();) {
    const int64_t line = header.below.line();
    if (const std::string_view fault = header.below.read(fields); !fault.empty())
      throw std::runtime_error(at(line) + ", column " + to_string(fields.size()) + ": " + std::string(fault));
    if (filled_width(fields) == 0 || fields == header.headings) continue;
    if (fields.size() < width || filled_width(fields) > header.headings.size())
      throw std::runtime_error(at(line) + ", column " + to_string(std::min(fields.size(), width) + 1) +
                               ": the row that begins " + excerpt(fields[0]) + " has " +
                               to_string(fields.size()) + (fields.size() == 1 ? " cell" : " cells") +
                               ", but the header on line " + to_string(header.line) + " has " +
                               to_string(width));
    lines_.push_back(line);
    for (const size_t place : places_) cell_starts_.push_back(cells_.append(fields[place]).size());
    if (first.empty()) first = fields;
    last.swap(fields);
  }
  if (lines_.empty()) throw std::runtime_error(at(header.line) + ": no rows follow the header");
  first.resize(width);
  last.resize(width);
  drop_totals(first, last);
}

bool CsvTable::is_sum_of_others(size_t row, size_t column) const {
  for (const char mark : {'.', ','}) {
    const std::optional<double> total = parse_number(cell(row, column), mark);
    if (!total) continue;
    double sum = 0;
    size_t terms = 0;
    for (size_t other = 0; other < rows(); ++other) {
      const double value = other == row ? 0 : parse_number(cell(other, column), mark).value_or(0);
      sum += value;
      terms += value != 0;
    }
    // A spreadsheet adds up the exact values, and saves the rounded ones.
    if (terms >= 3 && std::abs(sum - *total) < 1e-3 * std::abs(*total)) return true;
  }
  return false;
}

/// A row of data may show any one of three signs by chance, so two are needed: a word such as "Total" that no
/// other row has, an empty cell, and a number that is its column's sum.
bool CsvTable::holds_totals(size_t row, const Fields& fields) const {
  const auto is_word = [](std::string_view text) {
    const std::set<std::string> words{"total", "totals", "total:", "grand total", "sum", "summe", "gesamt"};
    return words.contains(lower_case(text));
  };
  const auto any_column = [&](const auto& test) {
    return std::ranges::any_of(std::views::iota(size_t{0}, columns_.size()), test);
  };
  const auto repeats_word = [&](size_t column) {
    const auto has_it = [&](size_t other) { return cell(other, column) == cell(row, column); };
    return is_word(cell(row, column)) &&
           std::ranges::count_if(std::views::iota(size_t{0}, rows()), has_it) > 1;
  };
  const int signs = (std::ranges::any_of(fields, is_word) && !any_column(repeats_word) ? 1 : 0) +
                    (std::ranges::any_of(fields, &std::string::empty) ? 1 : 0);
  return signs == 2 || (signs == 1 && any_column(std::bind_front(&CsvTable::is_sum_of_others, this, row)));
}

void CsvTable::drop_totals(const Fields& first, const Fields& last) {
  const auto drops = [&](size_t row, const Fields& fields) {
    if (rows() < 3 || !holds_totals(row, fields)) return false;
    notes_.push_back(name_ + ", line " + to_string(lines_[row]) + " holds totals, and is left out");
    lines_.erase(lines_.begin() + row);
    return true;
  };
  if (drops(rows() - 1, last)) cell_starts_.resize(cell_starts_.size() - columns_.size());
  if (drops(0, first)) cell_starts_.erase(cell_starts_.begin(), cell_starts_.begin() + columns_.size());
}

std::string_view CsvTable::cell(size_t row, size_t column) const {
  const size_t index = row * columns_.size() + column;
  return std::string_view(cells_).substr(cell_starts_[index], cell_starts_[index + 1] - cell_starts_[index]);
}

void CsvTable::fail(size_t row, size_t column, const std::string& problem) const {
  throw std::runtime_error(name_ + ", line " + to_string(lines_[row]) + ", column " +
                           to_string(places_[column] + 1) + " (" + excerpt(columns_[column]) +
                           "): " + problem);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower)
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  return lower;
}

std::string csv_text(std::string_view text) {
  // A spreadsheet would run a field that begins with one of these as a formula, so it gets a leading
  // apostrophe.
  std::string field = text.find_first_of("=+-@\t\r") == 0 ? "'" : "";
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  return field.find_first_of(",;\"\t\r\n") == std::string::npos ? field : '"' + field + '"';
}

} // namespace fh::io
