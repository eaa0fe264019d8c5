// The numbers in a CSV file's cells. A spelling that can be read in two ways is settled by the other cells,
// or else refused.
#pragma once

#include "runtime/data/csv.h"

#include <optional>

namespace fh::io {

/// Whether the cell is empty, or holds a word such as "NA" that stands for a missing value.
bool is_missing(std::string_view cell);

/// A finite number with this decimal mark, and perhaps with its thousands set apart and a sign of currency. A
/// percentage has the value that a spreadsheet gives it: 12.5% is 0.125.
std::optional<double> parse_number(std::string_view text, char decimal_mark = '.');

/// Whether the text is a number with either decimal mark.
bool is_number(std::string_view text);

/// Digits, with an optional minus sign and nothing else.
std::optional<int64_t> parse_whole_number(std::string_view text);

/// The mark that these columns use. `has_dotted_dates` says that the file spells dates as 31.03.2024.
char find_decimal_mark(const CsvTable& table, std::span<const size_t> columns, bool has_dotted_dates = false);

} // namespace fh::io
