// A multi-stage software pipeline: a ring buffer in shared memory that producer threads fill, by TMA bulk
// copies or `cp.async`, and that consumer warps empty, each side at its own pace.
//
// Each stage has one `mbarrier` that says when it is full, and one that says when it is free. With 4 stages,
// step 9 uses stage 1 in phase 2, and its loads wait until step 5 has been released.
#pragma once

#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

class Pipeline {
public:
  /// Unless `has_generic_reads` is set, only `wgmma` may read a stage.
  Pipeline(Kernel& kernel, Buffer memory, int64_t stages, int64_t stage_bytes, Buffer barriers,
           bool has_generic_reads)
      : kernel_(kernel), memory_(memory), barriers_(barriers), stages_(stages), stage_bytes_(stage_bytes),
        has_generic_reads_(has_generic_reads) {}

  static constexpr int64_t barriers_in_stage = 2;

  /// The whole block calls these to begin and end a pass along K, and each has a barrier. A stage is full
  /// after `loaders` calls of `expect` or `deliver`, and free once `warps` warps have released it.
  void open(int64_t loaders, int64_t warps) const;
  void close() const;

  /// Gives the memory of a step's stage. Steps are i32 throughout this class.
  Buffer stage(Val step) const { return memory_.from(place(step) * stage_bytes_, DType::i8); }

  void await_free(Val step) const;
  /// Announces the bytes of all the step's bulk copies.
  void expect(Val step, int64_t bytes) const;
  void copy(Val step, Value to, Value from, int64_t bytes) const;
  /// Arrives at the stage's barrier once all `cp.async` that this thread has started are done.
  void deliver(Val step) const;

  void await_full(Val step) const;
  /// A whole warp calls this once its `wgmma` have read the stage, and after its lanes' own loads from it.
  void release(Val step) const;

private:
  Index place(Val step) const;
  Value full(const Index& place) const { return barriers_.address(place * barriers_in_stage); }
  Value free(const Index& place) const { return barriers_.address((place * barriers_in_stage) + 1); }
  Val phase(Val step) const { return divide_unsigned(step, stages_); }
  void await(Value barrier, Val phase) const;

  Kernel& kernel_;
  Builder& code_ = kernel_.code;
  Buffer memory_;
  Buffer barriers_;
  int64_t stages_;
  int64_t stage_bytes_;
  bool has_generic_reads_;
};

} // namespace fhc::cuda
