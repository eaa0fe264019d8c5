// How the launches and loops of a block are grouped for a GPU. The pass `plan_stages` decides, and leaves
// three attributes on them.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// A number, equal for neighbours in one stage. A step without one is a stage by itself.
inline constexpr const char* wave_attribute = "fh.wave";
/// On a launch that belongs to the job of the one before it.
inline constexpr const char* fused_attribute = "fh.fused_with_previous";
/// On a loop that is one launch: each block takes a piece of the tensors through all turns.
inline constexpr const char* persistent_attribute = "fh.persistent";

/// One launch, one loop, or a chain of launches through which each block takes a piece of the tensors.
using Job = SmallVector<Operation*, 1>;
/// Jobs of which none writes memory that another touches, so that they can run side by side.
using LaunchWave = SmallVector<Job, 1>;

SmallVector<LaunchWave> launch_waves_of(mlir::Block& block);

/// Whether the job is a loop whose body has stages of its own, which are launched again for each turn.
inline bool is_loop_of_launches(const Job& job) {
  return isa<LoopOp>(job.front()) && !job.front()->hasAttr(persistent_attribute);
}

/// The stage's steps, each resident loop followed by all that lie in it.
SmallVector<Operation*> steps_in(const LaunchWave& wave);

/// Of its operands, and then of its results.
SmallVector<PlaceAttr> places_touched_by(Operation* step);

/// Those of the job, and those in its loops, in order.
SmallVector<LaunchOp> launches_in(const Job& job);

} // namespace fhc
