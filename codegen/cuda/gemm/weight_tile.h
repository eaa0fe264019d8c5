// The 64 columns of a right operand that one warpgroup multiplies with packed rows. Only the first operand of
// `wgmma` can come from registers, so the weights go first, and the sums are the result's transpose.
#pragma once

#include "codegen/cuda/gemm/packed_rows.h"
#include "codegen/cuda/gemm/pipeline.h"

namespace fhc::cuda {

inline constexpr int64_t weight_tile_columns = warpgroup_rows;

/// One step of a slab, on its way into a stage. Columns past the last repeat it.
struct WeightTileLoad {
  Kernel& kernel;
  Coordinates batch;
  Index first_column;
  bool is_whole; ///< whether all its columns exist
  Index step;    ///< counts from k = 0
  Buffer to;
  std::function<void(Value to, Value from, int64_t bytes)> copy_in_bulk;
};

struct WeightTileMethod {
  /// Slabs of one kind differ only in how they are loaded, so two warpgroups can share their code.
  std::string kind;
  int64_t stage_bytes = 0;
  /// What one thread copies in bulk. If nothing, a warpgroup loads by `cp.async`.
  int64_t bulk_bytes = 0;
  /// Whether a step's products still run when `multiply` returns.
  bool leaves_wgmma_pending = false;
  /// Whether threads load from the stage themselves, rather than leaving it all to `wgmma`.
  bool has_generic_reads = false;
  /// Whether a thread's two columns are adjacent, or else eight apart.
  bool has_adjacent_columns = false;
  Effort effort = {};
  std::function<void(const WeightTileLoad&)> load = nullptr;
  std::function<Vals(Kernel&, const Buffer& weight_tile, const Buffer& rows, Vals sums)> multiply = nullptr;
};

WeightTileMethod half_weights(ContractOp op, const StoredHalves& stored, const RowImage& image,
                              bool may_round);
WeightTileMethod quantized_weights(ContractOp op, const RowImage& image);
/// The one image that suits all these quantized contractions, but for its rows.
RowImage image_for_quantized(ArrayRef<ContractOp> heroes, bool may_round);

} // namespace fhc::cuda
