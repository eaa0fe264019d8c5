// What the parts of the pass `plan_stages` share. See plan_stages.cpp.
#pragma once

#include "compiler/analysis/partition.h"

namespace fhc {

/// Gives each buffer in the arena a place that no other has, so that places tell the true dependences.
void separate_buffers(EntryOp entry);
/// Lets buffers share the arena again, unless they are live in the same stage.
void pack_buffers(EntryOp entry);

/// Rough times on a GPU, in cycles. They only decide whether blocks take a job's kernels piece by piece.
class JobCosts {
public:
  JobCosts(ModuleOp module, bool allows_tf32) : partitioner_(module), allows_tf32_(allows_tf32) {}

  /// With a launch for each kernel.
  double launched(const Job& job);
  /// Without the launch that begins it. Infinite if it cannot be divided, or for a chain that would leave
  /// multiprocessors idle which its kernels' own launches would use.
  double fused(const Job& job);

  static constexpr double launch_cycles = 5400;

private:
  Partitioner partitioner_;
  bool allows_tf32_;
};

} // namespace fhc
