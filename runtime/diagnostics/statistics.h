// What a tensor holds, in a few numbers, and a table of those.
#pragma once

#include "runtime/support/tensor.h"

#include <limits>

namespace fh::io {

/// From the best to the worst.
enum class Verdict : uint8_t { ordinary, all_zero, infinite, nan };

/// "", "all zero", "infinite" or "NaN".
std::string_view verdict_text(Verdict verdict);

struct Statistics {
  int64_t count = 0;
  int64_t non_zeros = 0; ///< NaN counts as non-zero.
  int64_t nans = 0;
  int64_t infinities = 0;
  /// These three and the mean are of the finite elements, and mean nothing if there is none.
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  long double sum = 0;

  int64_t finite_count() const { return count - nans - infinities; }
  double mean() const { return static_cast<double>(sum / static_cast<long double>(finite_count())); }
  double non_zero_share() const { return static_cast<double>(non_zeros) / static_cast<double>(count); }
  /// An empty tensor is ordinary.
  Verdict verdict() const;

  void add(std::span<const double> values);
  Statistics& operator+=(const Statistics& other);
};

/// The size of an element of a plain type: any fh_dtype, any other integer, or an 8-bit float. It is 0 for
/// other types, including quantized ones.
size_t plain_element_bytes(std::string_view type);
/// The elements of such a type, at any alignment.
std::vector<double> plain_values(Bytes elements, std::string_view type);

/// Reads the tensor's bytes once, and ignores its shape. It throws unless the type is plain.
Statistics statistics_of(const TensorView& tensor);

struct StatisticsRow {
  std::string name;
  std::string type;
  Shape shape;
  std::optional<Statistics> statistics;
  std::string note;
};

/// A heading, whose first word is `subject`, and a line for each row. No note is added for a verdict.
std::string statistics_table(std::span<const StatisticsRow> rows, std::string_view subject = "tensor");

/// For a terminal: each byte of a control character, and each that is not UTF-8, becomes `\xNN`.
std::string printable(std::string_view text);

} // namespace fh::io
