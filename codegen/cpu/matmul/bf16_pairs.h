// The operands of AVX512-BF16's dot product, which does two steps of k in the time of one multiply-add.
//
// A word holds the bf16 of an even k in its low half, and that of the next k in its high half. A chunk of
// each operand is repacked into such words just before it is multiplied. The graph has rounded both already.
#pragma once

#include "codegen/cpu/kernel.h"
#include "codegen/cpu/matmul/scratch_matrix.h"
#include "codegen/cpu/microkernels/microkernel.h"

namespace fhc::cpu {

class Bf16Pairs {
public:
  /// Has room for `depth` steps of k, of so many rows of `left` and so many columns.
  Bf16Pairs(Kernel& kernel, const ScratchMatrix& left, int64_t rows, int64_t depth, int64_t columns);

  void pack_left(const Index& rows, const Index& first_k, const Index& depth) const;
  void pack_right(const Index& depth, function_ref<Val(Index k, int64_t column)> vector) const;

  /// Adds the products of the packed chunks to the sums of the tile that begins at `first_row`.
  Vals multiply(const Microkernel& tile, const Index& first_row, const Index& depth, const Vals& sums) const;

private:
  /// Joins the vectors of the steps 2 * `pair` and the next. A step past `depth` counts as zeros.
  Val pair_at(const Index& pair, const Index& depth, function_ref<Val(Index k)> vector) const;

  Kernel& kernel_;
  IndexBuilder& indices_;
  int64_t lanes_;
  int64_t columns_;
  ScratchMatrix floats_;
  ScratchMatrix left_;
  Buffer right_;
};

} // namespace fhc::cpu
