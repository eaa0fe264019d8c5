// An entry on a GPU is data: its launches, their arguments, and the loops around them.
#include "codegen/cuda/program.h"
#include "compiler/ir/properties.h"
#include "runtime/core/device_model.h"

namespace fhc::cuda {
namespace {

using llvm::Constant;
using Constants = SmallVector<Constant*>;

/// The buffers in the arena whose life begins before a step, and ends after it.
struct Lives {
  SmallVector<fh_range> born;
  SmallVector<fh_range> dying;
};

/// A result is a new buffer unless it is made in place, or is what an enclosing loop carries.
DenseMap<Operation*, Lives> lives_in(mlir::Block& block) {
  llvm::DenseSet<PlaceAttr> outer;
  for (const Value carried : block.getArguments()) outer.insert(place_of(carried));
  DenseMap<Operation*, Lives> lives;
  llvm::MapVector<PlaceAttr, std::pair<fh_range, Operation*>> live; // with the last step that used each
  for (Operation& step : block) {
    if (!isa<LaunchOp, LoopOp>(step)) continue;
    llvm::DenseSet<PlaceAttr> read;
    for (const Value operand : step.getOperands()) read.insert(place_of(operand));
    for (const Value result : step.getResults()) {
      const PlaceAttr place = place_of(result);
      const fh_range range{place.getAt(), type_of(result).max_bytes()};
      if (place.getSpace() != "arena" || range.bytes == 0 || read.contains(place) || outer.contains(place))
        continue;
      auto& [old_range, last_use] = live[place];
      if (last_use != nullptr) lives[last_use].dying.push_back(old_range);
      live[place] = {range, &step};
      lives[&step].born.push_back(range);
    }
    for (const PlaceAttr place : read)
      if (auto* known = live.find(place); known != live.end()) known->second.second = &step;
  }
  for (const auto& [range, last_use] : live.values()) lives[last_use].dying.push_back(range);
  return lives;
}

class StepWriter {
public:
  /// Launches run one at a time, so they all have their workspace just past the `planned` tensors.
  StepWriter(TableWriter& tables, const Program& program, int64_t planned)
      : tables_(tables), program_(program), planned_(planned) {}

  Constants steps_of(mlir::Block& block) {
    const DenseMap<Operation*, Lives> lives = lives_in(block);
    Constants steps;
    for (Operation& op : block) {
      if (auto launch = dyn_cast<LaunchOp>(op)) add_launches(launch, lives.lookup(&op), steps);
      auto loop = dyn_cast<LoopOp>(op);
      if (!loop) continue;
      counters_.push_back(loop.getIndex().terms()[0].factors[0].symbol);
      steps.push_back(step(-1, {}, loop.getCount(), steps_of(*loop.getBody()), lives.lookup(&op)));
      counters_.pop_back();
    }
    return steps;
  }

private:
  Constant* step(int64_t function, const Constants& arguments, const Dim& turns, const Constants& inner,
                 const Lives& lives) {
    const auto ranges = [&](ArrayRef<fh_range> list) {
      return llvm::map_to_vector(list, [&](const fh_range& range) {
        return tables_.record<fh_range>({tables_.word(range.offset), tables_.word(range.bytes)});
      });
    };
    const Constants born = ranges(lives.born);
    const Constants dying = ranges(lives.dying);
    return tables_.record<fh_step>({tables_.word(function), tables_.count(arguments),
                                    tables_.array(arguments), tables_.extent(turns), tables_.count(inner),
                                    tables_.array(inner), tables_.count(born), tables_.array(born),
                                    tables_.count(dying), tables_.array(dying)});
  }

  Constant* argument(fh_argument_kind kind, int64_t at) {
    return tables_.record<fh_argument>({tables_.word(kind), tables_.word(at)});
  }

  Constant* argument(Value tensor) {
    const PlaceAttr place = place_of(tensor);
    return argument(llvm::StringSwitch<fh_argument_kind>(place.getSpace())
                        .Case("input", FH_ARGUMENT_INPUT)
                        .Case("output", FH_ARGUMENT_OUTPUT)
                        .Case("weights", FH_ARGUMENT_WEIGHTS)
                        .Case("state", FH_ARGUMENT_STATE)
                        .Default(FH_ARGUMENT_ARENA),
                    place.getAt());
  }

  void add_launches(LaunchOp launch, Lives lives, Constants& steps) {
    const Program::Callee& callee = program_.callees.at(launch.getKernel());
    Constants arguments = {argument(FH_ARGUMENT_SIZES, 0), argument(FH_ARGUMENT_ARENA, planned_)};
    for (const Value tensor : launch.getOperands()) arguments.push_back(argument(tensor));
    for (const Value tensor : launch.getResults()) arguments.push_back(argument(tensor));
    for (const fh::Symbol& counter : callee.counters)
      arguments.push_back(argument(FH_ARGUMENT_COUNTER, llvm::find(counters_, counter) - counters_.begin()));

    if (callee.workspace_bytes > 0) {
      lives.born.push_back({planned_, callee.workspace_bytes});
      lives.dying.push_back(lives.born.back());
    }
    // A kernel with nothing to do is a loop of no turns, since lives still begin and end at it.
    if (callee.functions.empty()) steps.push_back(step(-1, {}, 0, {}, lives));
    for (const int64_t function : callee.functions) {
      Lives own;
      if (function == callee.functions.front()) own.born = lives.born;
      if (function == callee.functions.back()) own.dying = lives.dying;
      if (const Dim& turns = program_.functions[function].is_needed; turns != 1)
        steps.push_back(step(-1, {}, turns, {step(function, arguments, 0, {}, {})}, own));
      else
        steps.push_back(step(function, arguments, 0, {}, own));
    }
  }

  TableWriter& tables_;
  const Program& program_;
  int64_t planned_;
  SmallVector<fh::Symbol> counters_;
};

int64_t device_arena_bytes(ModuleOp model, const Program& program) {
  int64_t bytes = 0;
  for (EntryOp entry : model.getOps<EntryOp>())
    if (!entry.getPacker())
      entry.walk([&](LaunchOp launch) {
        bytes = std::max(bytes, entry.getArenaBytesAttr().getInt() +
                                    program.callees.at(launch.getKernel()).workspace_bytes);
      });
  return bytes;
}

Constant* describe_sets(TableWriter& t, ModuleOp model, ArrayRef<Program> programs) {
  if (programs.empty()) return t.null();
  const Program& program = programs.front();
  const Constants kernels = llvm::map_to_vector(program.functions, [&](const Program::Function& function) {
    return t.record<fh_kernel>({t.text(function.name), t.word(function.threads), t.word(function.blocks),
                                t.word(1), t.word(function.shared_bytes)});
  });
  return t.global(t.record<fh_device_model>({t.text(program.ptx), t.word(program.target.compute_capability),
                                             t.word(least_driver_version), t.count(kernels), t.array(kernels),
                                             t.word(device_arena_bytes(model, program)),
                                             describe_sets(t, model, programs.drop_front())}));
}

Constants describe_variants(TableWriter& t, EntryOp entry, ArrayRef<Program> programs) {
  Constants variants;
  for (const auto [set, program] : llvm::enumerate(programs))
    for (EntryOp variant : variants_of(entry)) {
      Constants ones;
      if (const mlir::ArrayAttr names = variant.getOnesAttr())
        for (const StringRef name : names.getAsValueRange<mlir::StringAttr>())
          ones.push_back(t.number_of(name));
      const Constants steps =
          StepWriter(t, program, variant.getArenaBytesAttr().getInt()).steps_of(*variant.getBody());
      variants.push_back(t.record<fh_variant>(
          {t.count(ones), t.array(ones), t.count(steps), t.array(steps), t.word(static_cast<int64_t>(set))}));
    }
  return variants;
}

} // namespace

DeviceTables tables_of(ModuleOp model, ArrayRef<Program> programs) {
  return {[=](TableWriter& t) { return describe_sets(t, model, programs); },
          [=](TableWriter& t, EntryOp entry) { return describe_variants(t, entry, programs); }};
}

} // namespace fhc::cuda
