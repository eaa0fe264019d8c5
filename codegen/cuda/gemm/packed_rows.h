// The left operand as `wgmma` reads it, written once into the workspace by a launch of its own. For each
// block of rows and each step of 64 k there is an image, which one bulk copy brings into shared memory:
//
//     image:  term...  numbers...      a term has a swizzled line of 128 bytes for each row
//
// Beside quantized weights the rows are rounded as `fh.contract` says, and each 16 values change places:
// position 8 h + 2 t + e holds k = 4 (h + 2 e) + t. A thread's weights are then byte t of each word of codes.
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
  /// What an image has for each unit and row, if it keeps the codes. The sums are those of the codes.
  enum Number : uint8_t { scale, sum, first_half_sum, second_half_sum };

  int64_t bytes() const { return numbers_at(units_in_step, scale); }
  int64_t term_at(int64_t term) const { return term * rows * step_line_bytes; }
  int64_t numbers_at(int64_t unit, int64_t number) const {
    return term_at(terms.count) + (((unit * numbers) + number) * rows * byte_width(DType::f32));
  }
  /// Whether the one term is the rounded rows' integer codes.
  bool keeps_codes() const { return numbers > 0; }
  /// Whether each row was brought into its terms' range.
  bool is_scaled() const { return !keeps_codes() && (terms.dtype == DType::f16 || terms.count > 1); }

  HalfTerms terms;
  int64_t numbers = 0;
  int64_t rows = 0;
};

class PackedRows {
public:
  /// Adds the launch. Rows past the last repeat it, and past the depth there are zeros.
  PackedRows(Launches& launches, const Blocking& blocking, const RowImage& image);

  /// Whether a block of that launch has room for a row.
  static bool fits(const Contractions& matmul, const Target& target);
  static double seconds(const Blocking& blocking, const RowImage& image, SizeOf size_of);

  Buffer image(Kernel& kernel, const Index& row_block, const Index& step) const;
  /// What a row's products must be multiplied with, if the image `is_scaled`.
  Buffer scales(Kernel& kernel, const Index& row_block) const;

private:
  int64_t steps_;
  RowImage image_;
  Workspace images_;
  Workspace scales_;
};

} // namespace fhc::cuda
