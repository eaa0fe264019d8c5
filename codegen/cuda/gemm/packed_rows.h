// The left operand of the warp-specialised GEMM, which a launch of its own packs into the workspace as
// `wgmma` reads it. For each block of rows and each step of 64 along K there is an image, which one TMA bulk
// copy brings into shared memory:
//
//     image:  term...  numbers...      a term has a swizzled line of 128 bytes for each row
//
// For quantized weights the rows are quantized as `fh.contract` says, and each 16 values are permuted:
// position 8 h + 2 t + e holds k = 4 (h + 2 e) + t. The weights that thread t needs are then byte t of each
// word of codes.
#pragma once

#include "codegen/cuda/gemm/blocking.h"
#include "codegen/cuda/gemm/halves.h"
#include "codegen/cuda/gemm/wgmma.h"

namespace fhc::cuda {

inline constexpr int64_t step_k = 64;
inline constexpr int64_t step_line_bytes = 2 * step_k;
inline constexpr int64_t products_in_step = step_line_bytes / wgmma_step_bytes;
inline constexpr int64_t units_in_step = 2;

inline int64_t steps_of(const Contractions& matmul) {
  return llvm::divideCeilSigned(matmul.k_extent().value(), step_k);
}

struct RowImage {
  /// An image that keeps the codes has these numbers for each unit of each row. The sums are sums of codes.
  enum Number : uint8_t { scale, sum, first_half_sum, second_half_sum };

  int64_t bytes() const { return numbers_at(units_in_step, scale); }
  int64_t term_at(int64_t term) const { return term * rows * step_line_bytes; }
  int64_t numbers_at(int64_t unit, int64_t number) const {
    return term_at(terms.count) + (((unit * numbers) + number) * rows * byte_width(DType::f32));
  }
  /// Tells whether the image's one term holds the integer codes of the quantized rows.
  bool keeps_codes() const { return numbers > 0; }
  /// Tells whether each row was scaled into the range of its terms.
  bool is_scaled() const { return !keeps_codes() && (terms.dtype == DType::f16 || terms.count > 1); }

  HalfTerms terms;
  int64_t numbers = 0;
  int64_t rows = 0;
};

class PackedRows {
public:
  /// Adds the packing launch. Rows past the last repeat it, and positions past K hold zeros.
  PackedRows(Launches& launches, const Blocking& blocking, const RowImage& image);

  /// Tells whether a block of the packing launch has shared memory for a whole row.
  static bool fits(const Contractions& matmul, const Target& target);
  static double seconds(const Blocking& blocking, const RowImage& image, SizeOf size_of);

  Buffer image(Kernel& kernel, const Index& row_block, const Index& step) const;
  /// If the image `is_scaled`, each row's products must be multiplied by its entry here.
  Buffer scales(Kernel& kernel, const Index& row_block) const;

private:
  int64_t steps_;
  RowImage image_;
  Workspace images_;
  Workspace scales_;
};

} // namespace fhc::cuda
