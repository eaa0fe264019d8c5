// A tile of keys, values or queries as tensor cores read it from shared memory. A line is one of them, in
// pieces of 16 bytes.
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
  /// In elements. An odd number of pieces, so that the same piece of eight lines covers all banks.
  static int64_t stride(DType dtype, int64_t width) {
    return (vectors_in_line(dtype, width) + 1) * 4 * per_word(dtype);
  }

  /// This thread's pieces of the lines from `first` on, among which `last` repeats.
  Vals fetch(const Tiles::Source& source, const Index& first, const Index& last) const;
  /// Stores them, and returns whether any element is not finite.
  Val deposit(ArrayRef<Val> vectors) const;
  /// The block does that for every element, between barriers.
  void make_finite() const;

  /// The second operands of two `mma` that sum one step of channels: for eight lines each.
  Vals for_dots(const Index& first_line, int64_t step) const;
  /// Those of two that sum one step of lines: for eight of 16 channels each.
  Vals for_sums(const Index& first_line, int64_t step, const Index& channel) const;
  /// Where element `e` of one of those two lies among the four sums that a thread has of a row.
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
