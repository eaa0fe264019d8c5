// A block computes a few rows of a left operand, producers and all, with all its threads on each row.
#pragma once

#include "codegen/cuda/gemm/blocking.h"

namespace fhc::cuda {

/// Takes the four values from k = 4 `step` on, which are zeros after the row. A whole warp is here, with
/// adjacent steps.
using StepSink = function_ref<void(const Index& row, const Index& step, Val values)>;

/// The most that a row has: those of whole warps.
inline int64_t deposited_steps(const Contractions& matmul) {
  return round_up(llvm::divideCeilSigned(matmul.k_extent().max(), vector_lanes), warp_size);
}

/// Deposits `block_rows` rows, of which those past the block's end repeat its last. No barrier follows.
/// Without a deposit it only computes the reductions of a single row, for `read_left`.
void compute_rows(Kernel& kernel, const Contractions& matmul, int64_t block_rows, const RowBlock& rows,
                  StepSink deposit);

/// Loads now what `stage_rows` will need of the chosen values for a single row, such as a norm's weights.
void read_ahead(Kernel& kernel, const Contractions& matmul, const RowBlock& rows,
                const llvm::DenseSet<Value>& chosen);

} // namespace fhc::cuda
