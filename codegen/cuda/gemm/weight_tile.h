// A weight tile: the 64 columns of a right operand that one consumer warpgroup multiplies with the packed
// rows. Only the first operand of `wgmma` can come from registers, where quantized weights are unpacked. So
// the weights go first, and the product is the transpose of the result: (X W^T)^T = W X^T.
#pragma once

#include "codegen/cuda/gemm/packed_rows.h"
#include "codegen/cuda/gemm/pipeline.h"

namespace fhc::cuda {

inline constexpr int64_t weight_tile_columns = warpgroup_rows;

/// Describes the load of one step of a weight tile into a pipeline stage. Columns past the last repeat it.
struct WeightTileLoad {
  Kernel& kernel;
  Coordinates batch;
  Index first_column;
  bool is_whole; ///< If set, all the tile's columns exist.
  Index step;    ///< This counts from k = 0, even with split-K.
  Buffer to;
  std::function<void(Value to, Value from, int64_t bytes)> copy_in_bulk;
};

struct WeightTileMethod {
  /// Weight tiles of one kind differ only in how they are loaded, so two warpgroups can share their code.
  std::string kind;
  int64_t stage_bytes = 0;
  /// One thread copies this many bytes by TMA. If it is 0, a whole warpgroup loads by `cp.async` instead.
  int64_t bulk_bytes = 0;
  /// If set, a step's `wgmma` are still running when `multiply` returns.
  bool leaves_wgmma_pending = false;
  /// If set, threads load from the stage themselves, through the generic proxy, and not only `wgmma` does.
  bool has_generic_reads = false;
  /// If set, a thread's two columns are adjacent; otherwise they are eight apart.
  bool has_adjacent_columns = false;
  Effort effort = {};
  std::function<void(const WeightTileLoad&)> load = nullptr;
  std::function<Vals(Kernel&, const Buffer& weight_tile, const Buffer& rows, Vals sums)> multiply = nullptr;
};

WeightTileMethod half_weights(ContractOp op, const RowImage& image, bool may_round);
WeightTileMethod quantized_weights(ContractOp op, const RowImage& image);
/// Chooses one image that suits all these quantized contractions. The caller sets its `rows`.
RowImage image_for_quantized(ArrayRef<ContractOp> heroes, bool may_round);

} // namespace fhc::cuda
