// From floats to the rows of any quantized format, and back. All of it is derived from the format's
// description, and the bytes depend on nothing but that and the values.
#pragma once

#include "runtime/quantize/block_layout.h"
#include "runtime/support/tensor.h"

namespace fh::quantize {

/// Rows of floats of any type, at any alignment.
struct Matrix {
  io::Bytes bytes;
  fh_dtype dtype = FH_F32;
  int64_t row_length = 0;

  int64_t rows() const { return std::ssize(bytes) / (row_length * io::element_bytes(dtype)); }
};

float largest_magnitude(const Matrix& matrix);

/// What the rounding has cost.
struct Loss {
  double squared_values = 0;
  double squared_errors = 0;
  double largest_error = 0;

  /// The norm of the errors over that of the values.
  double relative() const;
  Loss& operator+=(const Loss& other);
};

class Encoder {
public:
  explicit Encoder(const Format& format) : layout_(format) {}

  const Format& format() const { return layout_.format; }

  /// The format must be writable. The rows must be a length that the format can hold. Values beyond its range
  /// are clipped, so the result is always finite.
  Loss encode(const Matrix& matrix, std::span<std::byte> rows, int threads = 1) const;
  void decode(io::Bytes rows, int64_t row_length, std::span<float> values) const;

private:
  BlockLayout layout_;
};

} // namespace fh::quantize
