// Launch waves: how a block's launches and loops are grouped for a GPU. The jobs of a wave are independent,
// so they are fused horizontally, and each wave waits for the one before it. If b and c both read a, and d
// reads both, the waves are {a}, {b, c} and {d}.
//
// The pass `plan_waves` decides, and records its decisions in three attributes. Adjacent steps with the same
// `fh.wave` form one wave, and a step without it is a wave by itself. `fh.fused_with_previous` marks a
// vertical fusion. `fh.persistent` marks a loop that is one launch, in which each block takes its tile
// through all iterations.
#pragma once

#include "compiler/ir/attributes.h"

namespace fhc {

/// A job is one launch, one loop, or several launches that are fused vertically.
using Job = SmallVector<Operation*, 1>;
/// A wave is a set of jobs of which none writes memory that another touches, so that they can run at once.
using LaunchWave = SmallVector<Job, 1>;

SmallVector<LaunchWave> launch_waves_of(mlir::Block& block);

/// Tells whether the job is a loop whose body has waves of its own, which are launched anew in each
/// iteration.
inline bool is_loop_of_launches(const Job& job) {
  return isa<LoopOp>(job.front()) && !attrs::persistent.is_on(job.front());
}

/// Lists the wave's steps. Each persistent loop is followed by the steps within it.
SmallVector<Operation*> steps_in(const LaunchWave& wave);

/// Lists the places of the step's operands, and then those of its results.
SmallVector<PlaceAttr> places_touched_by(Operation* step);

/// Lists the job's launches in order, including those within its loops.
SmallVector<LaunchOp> launches_in(const Job& job);

} // namespace fhc
