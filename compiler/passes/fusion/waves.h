// What the files of the pass `plan_waves` share. See plan_waves.cpp.
#pragma once

#include "compiler/analysis/partition.h"

namespace fhc {

/// Gives each buffer in the arena a place that no other has, so that places tell the true dependences.
void separate_buffers(EntryOp entry);
/// Lets buffers share the arena again, unless they are live in the same wave.
void pack_buffers(EntryOp entry);

/// Estimates rough times on a GPU, in cycles, which decide whether a job's kernels are fused vertically.
class JobCosts {
public:
  explicit JobCosts(ModuleOp module) : partitioner_(module) {}

  /// Gives the time with one launch for each kernel.
  double launched(const Job& job);
  /// Gives the time as a vertical fusion, without the latency of its launch. It is infinite if the job has no
  /// partition, or if fusing would idle multiprocessors that the kernels' own launches would use.
  double fused(const Job& job);

  static constexpr double launch_cycles = 5400;

private:
  Partitioner partitioner_;
};

} // namespace fhc
