// One block's tile of a contraction in a vertical fusion. The left operand and the result are in shared
// memory.
#pragma once

#include "codegen/cuda/loop.h"
#include "compiler/analysis/partition.h"

namespace fhc::cuda {

/// A tile in shared memory. To avoid bank conflicts, its rows are padded until stride % `period` is `skew`.
class SharedMatrixTile {
public:
  SharedMatrixTile(Kernel& kernel, Value tensor, Tile tile, int64_t period, int64_t skew)
      : indices_(&kernel.indices), origin_(std::move(tile.origin)), padded_(std::move(tile.shape)),
        stride_(round_up(padded_.back().value() - skew, period) + skew) {
    assert(period <= max_shared_tile_padding);
    padded_.back() = stride_;
    buffer = kernel.shared(type_of(tensor).dtype, element_count(padded_).value());
  }

  /// `row` counts through all batches.
  Index offset(const Index& row, const Index& column) const { return (row * stride_) + column; }
  Index offset(Coordinates in_tensor) const {
    for (const auto [coordinate, first] : llvm::zip_equal(in_tensor, origin_))
      coordinate = coordinate - first;
    return indices_->flatten(in_tensor, padded_);
  }

  Buffer buffer;

private:
  IndexBuilder* indices_;
  Coordinates origin_;
  Shape padded_;
  int64_t stride_;
};

/// Loads a matrix into registers, ahead of a persistent loop that would read it in each iteration. Gives
/// nothing unless the tile has few rows and a thread's part fits `registers`, from which it then subtracts
/// that part.
Vals hold_weights(Kernel& kernel, ContractOp op, const Shape& tile, int64_t& registers);

/// `held` is what `hold_weights` gave. A barrier must come before this, and before the sums are read.
SharedMatrixTile multiply_tile(Kernel& kernel, ContractOp op, const Tile& tile, const SharedMatrixTile& left,
                               const Vals& held);

} // namespace fhc::cuda
