// A tile of keys, values or queries in shared memory, laid out for `ldmatrix`. A line is one key, value or
// query, and consists of 16-byte vectors: a head of 64 f16 has eight, and a ninth pads the line.
#pragma once

#include "codegen/cuda/attention/tiles.h"

namespace fhc::cuda {

/// Rows, columns and channels all come in multiples of this.
inline constexpr int64_t tile_side = 16;

class SharedLines {
public:
  SharedLines(Kernel& kernel, const SharedTile& tile)
      : kernel_(kernel), tile_(tile), dtype_(tile.buffer.dtype()),
        vectors_(vectors_in_line(dtype_, tile.width)) {}

  static int64_t vectors_in_line(DType dtype, int64_t width) {
    return round_up(width, tile_side) / (4 * per_word(dtype));
  }
  /// The stride counts elements. It is an odd number of vectors, so that the same vector of eight lines
  /// covers all banks.
  static int64_t stride(DType dtype, int64_t width) {
    return (vectors_in_line(dtype, width) + 1) * 4 * per_word(dtype);
  }

  /// Loads this thread's vectors of the lines from `first` on. Lines past `last` repeat that line.
  Vals fetch(const Tiles::Source& source, const Index& first, const Index& last) const;
  /// Stores fetched vectors into shared memory, and returns whether any element is not finite.
  Val deposit(ArrayRef<Val> vectors) const;
  /// Makes every element of the tile finite. The whole block must call this, since it has barriers.
  void make_finite() const;

  /// Loads the second operands of two `mma` that sum over one step of channels, for eight lines each.
  Vals for_dots(const Index& first_line, int64_t step) const;
  /// Loads the second operands of two `mma` that sum over one step of lines, for eight channels each.
  Vals for_sums(const Index& first_line, int64_t step, const Index& channel) const;
  /// Tells which of a thread's four sums of a row is element `e` of `mma` number `which` of those two.
  int64_t sum_number(int64_t which, int64_t e) const {
    return dtype_ == DType::f32 ? (e % 2 * 2) + which : (which * 2) + (e % 2);
  }

private:
  Index place(const Index& line, const Index& along) const {
    return (line * stride(dtype_, tile_.width)) + along;
  }
  Buffer words() const { return tile_.buffer.from(0, DType::i32); }
  void for_own_vectors(function_ref<void(const Index& line, const Run&)> body) const;
  Vals load_square(const Index& first_line, const Index& channel, bool is_transposed) const;

  Kernel& kernel_;
  const SharedTile& tile_;
  DType dtype_;
  int64_t vectors_;
};

} // namespace fhc::cuda
