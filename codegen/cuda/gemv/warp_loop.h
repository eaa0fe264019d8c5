// The main loop of a GEMV. A warp goes along K through one warp tile, and then through its next. Each
// iteration's weights are prefetched during the iteration before it, even across warp tiles.
#pragma once

#include "codegen/cuda/gemv/block_tile.h"

namespace fhc::cuda {

class WarpLoop {
public:
  WarpLoop(Kernel& kernel, GemvMicrokernel& microkernel, const Stream& stream, const EpilogueGraph& epilogue,
           const BlockTile& block_tile, const RowBlock& rows);

  Vals fetch_first() const { return fetch(first_quad_, first_unit_); }
  /// Leaves the sums of each split of K in shared memory, and binds the contractions to their totals.
  void multiply(const Vals& first, int64_t rows) const;

private:
  Val i32(int64_t number) const { return code_.constant(code_.ops.getI32Type(), number); }
  /// A quad is a lane's four columns. Quads are numbered within the block tile.
  Val own_quad(Val first) const { return first + narrow(indices_, kernel_.lane % stream_.across); }
  /// A warp takes one of the contractions, and one of its splits of K.
  Index hero_number() const { return kernel_.thread / warp_size % std::ssize(stream_.heroes); }
  Index k_split() const { return kernel_.thread / warp_size / std::ssize(stream_.heroes) % stream_.k_splits; }
  Vals in_iteration(Val first_quad, Val first_unit, function_ref<Vals(const GemvMicrokernel::Place&)> body,
                    function_ref<Vals()> otherwise) const;
  Vals fetch(Val first_quad, Val first_unit) const;
  Vals multiply_warp_tile(Val quad, const Vals& zeros, const Vals& first) const;

  Kernel& kernel_;
  IndexBuilder& indices_;
  Builder& code_;
  GemvMicrokernel& microkernel_;
  const Stream& stream_;
  const BlockTile& block_tile_;
  const RowBlock& rows_;
  Value hero_; ///< The first contraction stands for all, since they have one shape.
  const ColumnGrouping& grouping_;
  Buffer matrix_;
  Index first_column_;
  Val quads_;
  Val first_quad_;
  int64_t quad_step_;
  Val units_;
  Val first_unit_;
};

} // namespace fhc::cuda
