// A warp's part of a tile on tensor cores: `mma.sync` tiles of 16 x 8 sums, fed by `ldmatrix`.
#pragma once

#include "codegen/cuda/gemm/tile.h"

namespace fhc::cuda {

/// The bytes of each line in a chunk: two steps of `mma`, whatever the type.
inline constexpr int64_t mma_chunk_bytes = 64;
inline constexpr int64_t mma_steps = 2;

class WarpTile {
public:
  explicit WarpTile(const TileJob& job);

  /// The sums of all `mma` tiles, four for each.
  Vals zeros() const;
  llvm::MutableArrayRef<Val> sums_of(Vals& sums, int64_t i, int64_t j) const;
  void store(Vals sums) const;

  /// Sum `e` of tile (i, j) belongs to `row(i, e / 2)` and to `column(j) + e % 2`.
  Index row(int64_t i, int64_t half) const;
  Index column(int64_t j) const;

  /// Four words for one step.
  Vals left_fragment(const PipelinedTile& tile, const Index& chunk, int64_t i, int64_t step) const;
  /// Two words for each step.
  Vals right_fragments(const PipelinedTile& tile, const Index& chunk, int64_t j) const;

  int64_t down;   ///< tiles
  int64_t across; ///< tiles

private:
  Vals load_matrices(const PipelinedTile& tile, const Index& chunk, const Index& first_line,
                     int64_t line_blocks, int64_t first_vector) const;

  const TileJob& job_;
  Index first_row_;
  Index first_column_;
};

/// `sums` plus the product of two fragments of `dtype`, where f32 means tf32. Fragments of half the words
/// make half a step.
Vals multiply_fragments(DType dtype, ArrayRef<Val> left, ArrayRef<Val> right, ArrayRef<Val> sums);

} // namespace fhc::cuda
