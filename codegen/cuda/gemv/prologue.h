// The prologue of a GEMV: a block computes a few rows of the left operand with their fused producers, such as
// an RMS norm. All its threads work on each row.
#pragma once

#include "codegen/cuda/gemm/blocking.h"

namespace fhc::cuda {

/// Receives the four values from k = 4 `step` on, which are zeros past the row's end. A whole warp calls it,
/// with adjacent steps.
using StepSink = function_ref<void(const Index& row, const Index& step, Val values)>;

/// Gives the most steps that a row can have, rounded up to whole warps.
inline int64_t deposited_steps(const Contractions& matmul) {
  return round_up(llvm::divideCeilSigned(matmul.k_extent().max(), vector_lanes), warp_size);
}

/// Passes `block_rows` rows to `deposit`; rows past the block's end repeat its last. No barrier follows.
/// Without `deposit` it only computes the reductions of a single row, which `read_left` then uses.
void compute_rows(Kernel& kernel, const Contractions& matmul, int64_t block_rows, const RowBlock& rows,
                  StepSink deposit);

/// Prefetches what `compute_rows` will need of the chosen values for a single row, such as a norm's weights.
void read_ahead(Kernel& kernel, const Contractions& matmul, const RowBlock& rows,
                const llvm::DenseSet<Value>& chosen);

} // namespace fhc::cuda
