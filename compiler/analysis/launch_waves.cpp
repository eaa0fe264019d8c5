#include "compiler/analysis/launch_waves.h"

#include "compiler/ir/attributes.h"
#include "compiler/ir/properties.h"

namespace fhc {

SmallVector<LaunchWave> launch_waves_of(mlir::Block& block) {
  SmallVector<LaunchWave> waves;
  mlir::Attribute current;
  for (Operation& step : block) {
    if (!isa<LaunchOp, LoopOp>(step)) continue;
    const mlir::Attribute number = attrs::wave.of(&step);
    if (std::exchange(current, number) != number || !number) waves.emplace_back();
    if (!attrs::fused_with_previous.is_on(&step)) waves.back().emplace_back();
    waves.back().back().push_back(&step);
  }
  return waves;
}

SmallVector<Operation*> steps_in(const LaunchWave& wave) {
  SmallVector<Operation*> steps;
  for (const Job& job : wave) {
    for (Operation* outer : job) {
      outer->walk<mlir::WalkOrder::PreOrder>([&](Operation* step) {
        if (isa<LaunchOp, LoopOp>(step)) steps.push_back(step);
        return is_loop_of_launches(job) ? mlir::WalkResult::skip() : mlir::WalkResult::advance();
      });
    }
  }
  return steps;
}

SmallVector<PlaceAttr> places_touched_by(Operation* step) {
  SmallVector<PlaceAttr> places = llvm::map_to_vector(step->getOperands(), place_of);
  llvm::append_range(places, llvm::map_range(step->getResults(), place_of));
  return places;
}

SmallVector<LaunchOp> launches_in(const Job& job) {
  SmallVector<LaunchOp> launches;
  for (Operation* step : job) step->walk([&](LaunchOp launch) { launches.push_back(launch); });
  return launches;
}

} // namespace fhc
