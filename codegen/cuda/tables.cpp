// Writes the tables from which the runtime runs an entry on a GPU: its launches, their arguments, the loops
// around them, and the liveness of the arena's buffers.
#include "codegen/cuda/program.h"
#include "compiler/ir/properties.h"

namespace fhc::cuda {
namespace {

using llvm::Constant;
using Constants = SmallVector<Constant*>;

/// The buffers in the arena whose live range begins just before a step, and those whose range ends just after
/// it.
struct Liveness {
  SmallVector<fh_range> born;
  SmallVector<fh_range> dying;
};

/// An empty tensor has no live range, since it may lie where another buffer has died.
bool has_live_range(Value tensor) { return type_of(tensor).max_bytes() > 0; }

/// Whatever a wave writes is a new buffer, unless the wave also reads it or an enclosing loop carries it.
std::vector<Liveness> liveness_in(mlir::Block& block, ArrayRef<Program::LaunchedWave> waves) {
  std::vector<Liveness> liveness(waves.size());
  // Each live buffer has its range, and the last wave that has used it.
  llvm::MapVector<PlaceAttr, std::pair<fh_range, Liveness*>> live;
  for (const auto [wave, own] : llvm::zip_equal(waves, liveness)) {
    llvm::DenseSet<PlaceAttr> seen(llvm::from_range, llvm::map_range(block.getArguments(), place_of));
    for (Operation* step : steps_in(wave.jobs)) {
      for (const Value operand : llvm::make_filter_range(step->getOperands(), has_live_range)) {
        seen.insert(place_of(operand));
        if (auto* known = live.find(place_of(operand)); known != live.end()) known->second.second = &own;
      }
      for (const Value result : llvm::make_filter_range(step->getResults(), has_live_range)) {
        const PlaceAttr place = place_of(result);
        const fh_range range{place.getAt(), type_of(result).max_bytes()};
        if (place.getSpace() != "arena" || !seen.insert(place).second) continue;
        if (const auto [old_range, last_use] = live.lookup(place); last_use != nullptr)
          last_use->dying.push_back(old_range);
        live[place] = {range, &own};
        own.born.push_back(range);
      }
    }
  }
  for (const auto& [range, last_use] : live.values()) last_use->dying.push_back(range);
  return liveness;
}

/// This mirrors `fh_step` in the runtime's tables.
struct Step {
  int64_t function = -1;
  ArrayRef<Argument> arguments = {};
  Dim trip_count = 0;
  std::vector<Step> inner = {};
  Liveness liveness = {};
  fh_loop_kind loop_kind = FH_LOOP_PLAIN;
  Dim first_sequence = 0;
};

std::vector<Step> steps_of(mlir::Block& block, const Program& program, int64_t planned,
                           bool is_at_once = false);

Step step_of(LoopOp loop, const Program& program, int64_t planned, bool is_at_once) {
  Step step{.trip_count = loop.getCount(),
            .inner = steps_of(*loop.getBody(), program, planned, is_at_once || loop.isParallel())};
  if (!loop.getFirstSequence()) return step;
  step.loop_kind = loop.isParallel() ? FH_LOOP_SEQUENCES_AT_ONCE : FH_LOOP_SEQUENCES_IN_TURN;
  step.first_sequence = loop.getFirstSequence().getValue();
  return step;
}

/// Where a launch serves several sequences at once, any of them may need it, and the loop declares the
/// memory.
std::vector<Step> steps_of(mlir::Block& block, const Program& program, int64_t planned, bool is_at_once) {
  const std::vector<Program::LaunchedWave>& waves = program.waves.at(&block);
  const std::vector<Liveness> all_liveness = liveness_in(block, waves);
  std::vector<Step> steps;
  for (const auto [wave, liveness] : llvm::zip_equal(waves, all_liveness)) {
    const size_t first = steps.size();
    for (const Program::Launch& launch : wave.launches) {
      const Step step{launch.function, launch.arguments};
      const Dim& is_needed = program.functions[launch.function].is_needed;
      steps.push_back(is_needed == 1 || is_at_once ? step : Step{.trip_count = is_needed, .inner = {step}});
    }
    // A wave with nothing to launch becomes a loop of no iterations, since live ranges still begin and end
    // there.
    if (wave.launches.empty()) steps.emplace_back();
    if (wave.workspace_bytes > 0 && !is_at_once) {
      steps[first].liveness.born.push_back({planned, wave.workspace_bytes});
      steps.back().liveness.dying.push_back({planned, wave.workspace_bytes});
    }
    for (const Job& job : llvm::make_filter_range(wave.jobs, is_loop_of_launches)) {
      auto loop = cast<LoopOp>(job.front());
      Liveness& own = steps.emplace_back(step_of(loop, program, planned, is_at_once)).liveness;
      if (loop.isParallel() && wave.sequence_bytes > 0)
        own.born = own.dying = {{planned, wave.sequence_bytes}};
    }
    steps[first].liveness.born.append(liveness.born);
    steps.back().liveness.dying.append(liveness.dying);
  }
  return steps;
}

Constants describe_steps(TableWriter& t, ArrayRef<Step> steps) {
  const auto ranges = [&](ArrayRef<fh_range> list) {
    return llvm::map_to_vector(list, [&](const fh_range& range) {
      return t.record<fh_range>({t.word(range.offset), t.word(range.bytes)});
    });
  };
  return llvm::map_to_vector(steps, [&](const Step& step) {
    const Constants arguments = llvm::map_to_vector(step.arguments, [&](const fh_argument& argument) {
      return t.record<fh_argument>({t.word(argument.kind), t.word(argument.at)});
    });
    const Constants inner = describe_steps(t, step.inner);
    const Constants born = ranges(step.liveness.born);
    const Constants dying = ranges(step.liveness.dying);
    return t.record<fh_step>({t.word(step.function), t.count(arguments), t.array(arguments),
                              t.extent(step.trip_count), t.count(inner), t.array(inner), t.count(born),
                              t.array(born), t.count(dying), t.array(dying), t.word(step.loop_kind),
                              t.extent(step.first_sequence)});
  });
}

Constant* describe_sets(TableWriter& t, ArrayRef<Program> programs) {
  if (programs.empty()) return t.null();
  const Program& program = programs.front();
  const Constants kernels = llvm::map_to_vector(program.functions, [&](const Program::Function& function) {
    return t.record<fh_kernel>({t.text(function.name), t.word(function.threads), t.word(function.blocks),
                                t.word(function.least_blocks), t.word(function.shared_bytes)});
  });
  return t.global(t.record<fh_device_model>({t.text(program.ptx), t.word(program.target.compute_capability),
                                             t.word(ptx_version(program.target).least_driver),
                                             t.count(kernels), t.array(kernels), t.word(program.arena_bytes),
                                             describe_sets(t, programs.drop_front())}));
}

Constants describe_variants(TableWriter& t, EntryOp entry, ArrayRef<Program> programs) {
  Constants variants;
  for (const auto [set, program] : llvm::enumerate(programs))
    for (EntryOp variant : variants_of(entry)) {
      const Constants narrowed =
          llvm::map_to_vector(variant.getNarrowedSizes(), [&](StringRef name) { return t.number_of(name); });
      const Constants steps =
          describe_steps(t, steps_of(*variant.getBody(), program, variant.getArenaBytesAttr().getInt()));
      variants.push_back(
          t.record<fh_variant>({t.count(narrowed), t.array(narrowed), t.word(variant.getLimit()),
                                t.count(steps), t.array(steps), t.word(static_cast<int64_t>(set))}));
    }
  return variants;
}

} // namespace

DeviceTables tables_of(ArrayRef<Program> programs) {
  return {[=](TableWriter& t) { return describe_sets(t, programs); },
          [=](TableWriter& t, EntryOp entry) { return describe_variants(t, entry, programs); }};
}

} // namespace fhc::cuda
