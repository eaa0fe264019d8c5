// Packed rows and slabs of weights stream through a ring of stages. Two warpgroups multiply, a slab each, and
// the threads after them load. A task with more than two slabs makes several passes along k.
#pragma once

#include "codegen/cuda/gemm/weight_tile.h"

namespace fhc::cuda {

inline constexpr int64_t slabs_in_pass = 2;

struct Streaming {
  static int64_t slabs_in_hero(const Strand& strand) {
    return llvm::divideCeilSigned(strand.block_columns, slab_columns);
  }
  static int64_t passes(const Strand& strand) {
    return llvm::divideCeilSigned(std::ssize(strand.heroes) * slabs_in_hero(strand), slabs_in_pass);
  }
  int64_t steps_in_part() const { return llvm::divideCeilSigned(steps_of(*blocking.matmul), blocking.parts); }
  /// Of a contraction's finished sums. The gap keeps a warp's stores in different banks.
  static int64_t row_stride(const Strand& strand) { return (slabs_in_hero(strand) * slab_columns) + 4; }
  int64_t sums_bytes(const Strand& strand) const {
    return std::ssize(strand.heroes) * image.rows * row_stride(strand) * byte_width(DType::f32);
  }
  /// The sums come first. After a single pass they replace the stages.
  int64_t ring_at(const Strand& strand) const {
    return passes(strand) == 1 ? 0 : round_up(sums_bytes(strand), swizzle_period);
  }
  int64_t stage_bytes() const {
    return round_up(image.bytes() + (slabs_in_pass * slab_bytes), swizzle_period);
  }
  /// All methods agree in how they load and read a stage, and in whether they run on.
  const SlabMethod& any_method() const { return methods.begin()->second; }
  bool loads_in_bulk() const { return any_method().bulk_bytes > 0; }
  int64_t threads() const {
    return (slabs_in_pass * warpgroup_threads) + (loads_in_bulk() ? warp_size : warpgroup_threads);
  }

  Blocking blocking;
  RowImage image;
  DenseMap<Operation*, SlabMethod> methods = DenseMap<Operation*, SlabMethod>();
  int64_t slab_bytes = 0; ///< the most of any method
  int64_t stages = 0;
};

/// The body of a launch, which hands each task's tiles to `finish`.
void stream_tasks(Kernel& kernel, const Streaming& streaming, const PackedRows& rows,
                  function_ref<void(const Task&, ArrayRef<Tile>)> finish);

} // namespace fhc::cuda
