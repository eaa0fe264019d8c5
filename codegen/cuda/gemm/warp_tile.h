// A warp tile: one warp's part of a block tile on tensor cores. It is a grid of `mma.sync` tiles of 16 x 8
// sums, fed by `ldmatrix`. In a block tile of 128 x 128, each of eight warps has 64 x 32 sums, which are 4 x
// 4 `mma` tiles.
#pragma once

#include "codegen/cuda/gemm/tile.h"

namespace fhc::cuda {

/// A chunk has this many bytes of each line, which are two steps of `mma` in any type.
inline constexpr int64_t mma_chunk_bytes = 64;
inline constexpr int64_t mma_steps = 2;

class WarpTile {
public:
  explicit WarpTile(const TileJob& job);

  /// Gives zeroed accumulators, four for each `mma` tile.
  Vals zeros() const;
  llvm::MutableArrayRef<Val> sums_of(Vals& sums, int64_t i, int64_t j) const;
  void store(Vals sums) const;

  /// Sum `e` of tile (i, j) belongs to `row(i, e / 2)` and to `column(j) + e % 2`.
  Index row(int64_t i, int64_t half) const;
  Index column(int64_t j) const;

  /// Loads the four words of one step.
  Vals left_fragment(const PipelinedTile& tile, const Index& chunk, int64_t i, int64_t step) const;
  /// Loads two words for each step of the chunk.
  Vals right_fragments(const PipelinedTile& tile, const Index& chunk, int64_t j) const;

  int64_t down;   ///< The warp tile is this many `mma` tiles high.
  int64_t across; ///< It is this many wide.

private:
  Vals load_matrices(const PipelinedTile& tile, const Index& chunk, const Index& first_line,
                     int64_t line_blocks, int64_t first_vector) const;

  const TileJob& job_;
  Index first_row_;
  Index first_column_;
};

/// Emits one `ldmatrix` of four 8 x 8 matrices of 16-bit elements. Each lane gives the address of one row,
/// and gets one word of each matrix.
Vals load_four_matrices(Builder& code, Value address, bool is_transposed);

/// Emits one `mma.sync`, which adds the product of two fragments to `sums`. f32 means tf32 here. Fragments
/// with half as many words cover half as much of K.
Vals multiply_fragments(DType dtype, ArrayRef<Val> left, ArrayRef<Val> right, ArrayRef<Val> sums);

} // namespace fhc::cuda
