// The reference evaluator's tensors, which hold every float as an f64 and every integer as an i64.
#pragma once

#include <fh/core/type.h>

#include <map>
#include <span>
#include <string>
#include <vector>

namespace fhc::reference {

/// Which member holds the value follows from the array's type. A bool is the integer 0 or 1.
union Number {
  double real;
  int64_t integer;
};

using Extents = std::vector<int64_t>;
using Sizes = std::map<std::string, int64_t>;

struct Array {
  /// Makes an array of zeros.
  Array(fh::DType dtype, Extents shape);
  /// Reads dense row-major elements of the type itself, at any alignment.
  Array(fh::DType dtype, Extents shape, std::span<const std::byte> bytes);

  /// Gives the elements as that constructor reads them, and rounds floats to the type.
  std::vector<std::byte> bytes() const;

  int64_t rank() const { return std::ssize(shape); }
  int64_t size() const { return std::ssize(elements); }
  /// Counts the positions along the axes [begin, end).
  int64_t count(int64_t begin, int64_t end) const;

  fh::DType dtype;
  Extents shape;
  std::vector<Number> elements;
};

using Arrays = std::map<std::string, Array>;

/// Throws if a size is missing or outside its bounds.
int64_t value_of(const fh::Dim& dim, const Sizes& sizes);
Extents extents_of(const fh::Shape& shape, const Sizes& sizes);

/// Gives the nearest value of a float type, with ties to even. A long double holds any f64 or i64 exactly.
double rounded(long double value, fh::DType dtype);
/// Gives the value of an integer type that has the same low bits.
int64_t wrapped(uint64_t bits, fh::DType dtype);

} // namespace fhc::reference
