// Buffer renaming for `plan_waves`. Two tensors that merely share a place in the arena would seem to depend
// on each other. So each gets a number of its own while waves are formed, and an offset again afterward.
#include "compiler/ir/properties.h"
#include "compiler/passes/fusion/waves.h"
#include "compiler/passes/memory/arena.h"

namespace fhc {
namespace {

bool is_in_arena(PlaceAttr place) { return place.getSpace() == "arena"; }

/// Replaces the place of each result in the arena, in the order of the steps.
void move_results(EntryOp entry, function_ref<int64_t(Operation* step, PlaceAttr old)> offset_for) {
  entry.walk<mlir::WalkOrder::PreOrder>([&](Operation* step) {
    if (!isa<LaunchOp, LoopOp>(step)) return;
    SmallVector<mlir::Attribute> places;
    for (const Value result : step->getResults()) {
      const PlaceAttr old = place_of(result);
      places.push_back(is_in_arena(old) ? PlaceAttr::get(old.getContext(), "arena", offset_for(step, old))
                                        : old);
    }
    step->setAttr("places", mlir::ArrayAttr::get(step->getContext(), places));
  });
}

/// Tells whether the buffer of this number is an operand of the step, or of a loop around it.
bool is_given(Operation* step, int64_t number) {
  for (; !isa<EntryOp>(step); step = step->getParentOp())
    for (const Value operand : step->getOperands())
      if (is_in_arena(place_of(operand)) && place_of(operand).getAt() == number) return true;
  return false;
}

void pack_block(mlir::Block& block, Arena& arena, DenseMap<PlaceAttr, int64_t>& offsets) {
  const SmallVector<LaunchWave> waves = launch_waves_of(block);
  DenseMap<PlaceAttr, size_t> last_wave;
  for (const auto [number, wave] : llvm::enumerate(waves))
    for (Operation* step : steps_in(wave))
      for (const PlaceAttr place : places_touched_by(step)) last_wave[place] = number;

  std::vector<SmallVector<int64_t>> released(waves.size());
  for (const auto [number, wave] : llvm::enumerate(waves)) {
    for (Operation* step : steps_in(wave)) {
      for (const Value result : step->getResults()) {
        const PlaceAttr place = place_of(result);
        if (is_in_arena(place) && !offsets.contains(place))
          released[last_wave[place]].push_back(offsets[place] = arena.allocate(type_of(result).max_bytes()));
      }
    }
    for (const Job& job : wave)
      if (is_loop_of_launches(job)) pack_block(*cast<LoopOp>(job.front()).getBody(), arena, offsets);
    for (const int64_t offset : released[number]) arena.release(offset);
  }
}

} // namespace

void separate_buffers(EntryOp entry) {
  DenseMap<PlaceAttr, int64_t> tenants; // This numbers the buffer that is now in each place.
  int64_t count = 0;
  move_results(entry, [&](Operation* step, PlaceAttr old) {
    const auto [tenant, is_first] = tenants.try_emplace(old);
    if (is_first || !is_given(step, tenant->second)) tenant->second = count++;
    return tenant->second;
  });
}

void pack_buffers(EntryOp entry) {
  Arena arena;
  DenseMap<PlaceAttr, int64_t> offsets;
  pack_block(*entry.getBody(), arena, offsets);
  move_results(entry, [&](Operation*, PlaceAttr old) { return offsets.at(old); });
  entry.setArenaBytes(arena.peak());
}

} // namespace fhc
