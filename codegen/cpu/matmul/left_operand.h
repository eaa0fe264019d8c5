// Packs a block of a GEMM's left operand into a worker's scratch, and computes the fused prologue on the way.
// For a convolution this is an implicit im2col: the windows are read from the image as they are packed. If
// the image is stored and has long runs of channels, the microkernel reads it in place (a direct
// convolution).
#pragma once

#include "codegen/cpu/matmul/expert_blocks.h"
#include "codegen/cpu/matmul/float_gemm.h"

namespace fhc::cpu {

class LeftOperand {
public:
  /// `sorted` may be filled later. If it is, rows are numbered in their order by expert.
  LeftOperand(Kernel& kernel, const Contractions& matmul, const std::optional<ExpertBlocks>& sorted);

  /// Whether k is its outer axis in memory, as for a weight's gradient. It is then packed as it lies.
  bool is_transposed() const { return is_transposed_; }
  /// Whether it is packed a chunk of k at a time.
  bool is_chunked() const { return is_transposed_ && matmul_.k_extent().max() > LeftRows::chunk_depth; }

  LeftRows room_for(int64_t rows, const FloatTile& tile) const;
  /// Gives the place of a run of k in its argument, for rows that are read in place.
  Index start_of_run(const Block& block, const Index& row, const Index& run) const;
  /// `row` counts within the block's batch.
  Val read(const Block& block, const Index& row, const Index& k, const Lanes& lanes) const;
  void pack(const Block& block, const Index& first_row, const Index& first_k, const Index& depth,
            const ScratchMatrix& into) const;

private:
  Coordinates of_row(const Block& block, const Index& row) const;
  void pack_in_runs(Value unmerged, const Block& block, const Index& first_row,
                    const ScratchMatrix& into) const;

  Kernel& kernel_;
  const Contractions& matmul_;
  const std::optional<ExpertBlocks>& sorted_;
  bool is_transposed_;
};

} // namespace fhc::cpu
