// A warpgroup's half of a block tile, for `wgmma` with both operands in shared memory.
#pragma once

#include "codegen/cuda/gemm/tile.h"
#include "codegen/cuda/gemm/wgmma.h"

namespace fhc::cuda {

class WarpgroupTile {
public:
  explicit WarpgroupTile(const TileJob& job);

  /// Tells which kind of tensor core instruction multiplies a tile of this shape, if any can.
  static std::optional<Cores> cores_for(TileSize shape, const Target& target);

  Vals zeros() const { return zero_sums(job_.kernel.code, columns_); }
  /// Adds a chunk's products with each left operand to `sums`, which start from zero if empty. All tiles must
  /// be K-major.
  Vals multiply(ArrayRef<PipelinedTile> lefts, const PipelinedTile& right, const Index& chunk,
                Vals sums) const;
  void store(const Vals& sums) const;

  /// Sum `i` belongs to `row(i / 2 % 2)`.
  Index row(int64_t half) const;

private:
  const TileJob& job_;
  int64_t columns_;
  Index first_row_;
  Index first_column_;
};

} // namespace fhc::cuda
