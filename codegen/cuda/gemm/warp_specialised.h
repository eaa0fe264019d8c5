// The main loop of the warp-specialised GEMM. Warp specialisation (or specialization) gives warps different
// jobs: producers only load, and consumers only multiply, with a pipeline of stages between them.
//
//     threads 0 to 127      consumer: `wgmma` on weight tile 0
//     threads 128 to 255    consumer: `wgmma` on weight tile 1
//     threads from 256 on   producers: TMA bulk copies and `cp.async` of both operands
//
// A task with more than two weight tiles makes several passes along K.
#pragma once

#include "codegen/cuda/gemm/weight_tile.h"

namespace fhc::cuda {

inline constexpr int64_t weight_tiles_in_pass = 2;

struct WarpSpecialisedPlan {
  static int64_t weight_tiles_in_hero(const SiblingSet& sibling_set) {
    return llvm::divideCeilSigned(sibling_set.block_columns, weight_tile_columns);
  }
  static int64_t passes(const SiblingSet& sibling_set) {
    return llvm::divideCeilSigned(std::ssize(sibling_set.heroes) * weight_tiles_in_hero(sibling_set),
                                  weight_tiles_in_pass);
  }
  int64_t steps_in_split() const {
    return llvm::divideCeilSigned(steps_of(*blocking.matmul), blocking.k_splits);
  }
  /// Gives the stride of a contraction's finished sums. The padding keeps a warp's stores in different banks.
  static int64_t row_stride(const SiblingSet& sibling_set) {
    return (weight_tiles_in_hero(sibling_set) * weight_tile_columns) + 4;
  }
  int64_t sums_bytes(const SiblingSet& sibling_set) const {
    return std::ssize(sibling_set.heroes) * image.rows * row_stride(sibling_set) * byte_width(DType::f32);
  }
  /// The finished sums come first in shared memory. With only one pass, they can overwrite the stages.
  int64_t pipeline_at(const SiblingSet& sibling_set) const {
    return passes(sibling_set) == 1 ? 0 : round_up(sums_bytes(sibling_set), swizzle_period);
  }
  int64_t stage_bytes() const {
    return round_up(image.bytes() + (weight_tiles_in_pass * weight_tile_bytes), swizzle_period);
  }
  /// All of a plan's methods agree in how they load and read a stage, and in `leaves_wgmma_pending`.
  const WeightTileMethod& any_method() const { return methods.begin()->second; }
  bool loads_in_bulk() const { return any_method().bulk_bytes > 0; }
  int64_t threads() const {
    return (weight_tiles_in_pass * warpgroup_threads) + (loads_in_bulk() ? warp_size : warpgroup_threads);
  }

  Blocking blocking;
  RowImage image;
  DenseMap<Operation*, WeightTileMethod> methods = DenseMap<Operation*, WeightTileMethod>();
  int64_t weight_tile_bytes = 0; ///< This is the most that any method needs.
  int64_t stages = 0;
};

/// Emits the body of the launch, which hands each task's finished tiles to `finish`.
void emit_pipelined_tasks(Kernel& kernel, const WarpSpecialisedPlan& plan, const PackedRows& rows,
                          function_ref<void(const Task&, ArrayRef<AccumulatorReader>)> finish);

} // namespace fhc::cuda
