// The functions of a program's entries. One team of threads runs a whole entry: its kernels in order, a
// barrier after each.
#include "codegen/cpu/kernel.h"
#include "codegen/cpu/kernel_functions.h"
#include "compiler/ir/iterations.h"
#include "compiler/ir/properties.h"
#include "runtime/core/model.h"
#include "runtime/session/tables.h"

namespace fhc::cpu {
namespace {

namespace LLVM = mlir::LLVM;

/// If a call has at least this many sequences of one token, each thread takes whole sequences. With fewer,
/// and for a sequence with a long history, the whole team runs each sequence's kernels, since some threads
/// would otherwise stand idle.
constexpr int64_t min_sequences_apart = 4;
constexpr int64_t long_history = 512;

class EntryFunction {
public:
  /// `code` stands in the entry block of the function, which is the program's last entry.
  EntryFunction(Builder& code, Program& program, const KernelFunctions& kernels,
                const mlir::SymbolTable& symbols)
      : code_(code), program_(program), kernels_(kernels), symbols_(symbols),
        frame_(code, code.ops.getInsertionBlock()->getArgument(0)),
        worker_(code, code.ops.getInsertionBlock()->getArgument(1)), pointer_(frame_.type()),
        instruction_set_(load_word(frame_, offsetof(fh_frame, instruction_set) / 8, code.ops.getI64Type())) {}

  void emit(EntryOp entry) {
    module_ = entry->getParentOfType<ModuleOp>();
    sizes_ = frame_field(offsetof(fh_frame, sizes));
    if (!entry.getPacker()) {
      // Each worker has its own copy of the sizes, to which loops add their counters.
      sizes_ = code_.emit<LLVM::AllocaOp>(pointer_, code_.ops.getI64Type(),
                                          code_.i64(std::ssize(program_.sizes)).value());
      copy_sizes(0);
    }
    choose(variants_of(entry));
  }

private:
  Val frame_field(size_t offset) const {
    return load_word(frame_, static_cast<int64_t>(offset / 8), pointer_);
  }

  /// Runs the first variant that fits the call; the last fits all.
  Vals choose(ArrayRef<EntryOp> variants) {
    EntryOp first = variants.front();
    if (variants.size() == 1) return launch_all(first);
    Val fits = code_.constant(code_.ops.getI1Type(), 1);
    for (const StringRef name : first.getNarrowedSizes()) {
      const Val size = load_word(sizes_, place_among(program_.sizes, name), code_.ops.getI64Type());
      fits = fits & (size >= 1) & (size <= first.getLimit());
    }
    return code_.branch(
        fits, [&] { return launch_all(first); }, [&] { return choose(variants.drop_front()); });
  }

  Value address_of(PlaceAttr place) const {
    const StringRef space = place.getSpace();
    if (space == "input")
      return load_word(frame_field(offsetof(fh_frame, inputs)), place.getAt(), pointer_).value();
    if (space == "output")
      return load_word(frame_field(offsetof(fh_frame, outputs)), place.getAt(), pointer_).value();
    if (space == "private" && private_in_arena_)
      return offset_pointer(frame_field(offsetof(fh_frame, arena)), *private_in_arena_ + place.getAt())
          .value();
    if (space == "private") { // past the kernels' own scratch
      const Val scratch = load_word(worker_, offsetof(fh_worker, scratch) / 8, pointer_);
      return offset_pointer(scratch, kernels_.scratch_bytes() + place.getAt()).value();
    }
    size_t field = offsetof(fh_frame, arena);
    if (space == "weights") field = offsetof(fh_frame, weights);
    if (space == "state") field = offsetof(fh_frame, state);
    const Val address = offset_pointer(frame_field(field), place.getAt());
    const int64_t stride = slot_stride(place, module_);
    if (stride == 0) return address.value();
    const Val slot =
        load_word(sizes_, place_among(program_.sizes, fh::host::slot_size), code_.ops.getI64Type());
    return offset_pointer(address, slot * stride).value();
  }

  int64_t number_of(const fh::Symbol& size) const { return place_among(program_.sizes, size.name.view()); }

  /// Row 0 has the call's own sizes, and the rows after it those of its sequences.
  void copy_sizes(const Operand& row) {
    const Val bytes = code_.i64(8 * std::ssize(program_.sizes));
    const Val given = offset_pointer(frame_field(offsetof(fh_frame, sizes)), bytes * row);
    LLVM::MemcpyOp::create(code_.ops, code_.location, sizes_.value(), given.value(), bytes.value(), false);
  }

  /// Loads the sizes of an extent, as they are now.
  void load_sizes(const Dim& dim, IndexBuilder& indices) const {
    SmallVector<fh::Symbol> symbols;
    collect_symbols(dim, symbols);
    for (const fh::Symbol& size : symbols)
      indices.define_size(size.name.view(), load_word(sizes_, number_of(size), code_.ops.getI64Type()));
  }

  Val value_of(const Dim& dim) const {
    IndexBuilder indices(code_);
    load_sizes(dim, indices);
    return indices.value(indices.of(dim));
  }

  /// Each iteration goes to one worker, which runs its kernels alone, on tensors in its own scratch.
  void run_apart(LoopOp loop, IndexBuilder& indices, const Index& count,
                 function_ref<void(const Index&, PlaceAttr workspace)> run_iteration) {
    const Val team = worker_;
    for_each_task(team, indices, count, [&](const Index& iteration) {
      worker_ = load_word(team, offsetof(fh_worker, alone) / 8, pointer_);
      run_iteration(iteration,
                    PlaceAttr::get(loop.getContext(), "private", loop.getPrivateBytesAttr().getInt()));
    });
    worker_ = team;
    call_barrier(worker_);
  }

  void run_sequences(LoopOp loop, PlaceAttr workspace) {
    IndexBuilder indices(code_);
    const Val count = value_of(loop.getCount());
    const Val first_row = value_of(loop.getFirstSequence().getValue()) + 1;
    if (!loop.isParallel())
      return indices.for_each(indices.of(count), [&](const Index& i) {
        copy_sizes(first_row + indices.value(i));
        run_block(*loop.getBody(), workspace);
      });

    const auto run_if = [&](bool by_team, const Index& i, PlaceAttr room) {
      copy_sizes(first_row + indices.value(i));
      const Val is_for_team =
          (count < min_sequences_apart) | (value_of(loop.getHistory().getValue()) >= long_history);
      code_.when(by_team ? is_for_team : ~is_for_team, [&] { run_block(*loop.getBody(), room); });
    };
    private_in_arena_ = workspace.getAt();
    const int64_t end = workspace.getAt() + loop.getPrivateBytesAttr().getInt();
    indices.for_each(indices.of(count), [&](const Index& i) {
      run_if(true, i, PlaceAttr::get(loop.getContext(), "arena", end));
    });
    private_in_arena_.reset();
    run_apart(loop, indices, indices.of(count),
              [&](const Index& i, PlaceAttr room) { run_if(false, i, room); });
  }

  void run_loop(LoopOp loop, PlaceAttr workspace) {
    if (loop.getFirstSequence()) return run_sequences(loop, workspace);
    IndexBuilder indices(code_);
    load_sizes(loop.getCount(), indices);
    const auto run_iteration = [&](const Index& iteration, PlaceAttr room) {
      set_sizes_of_iteration(
          loop, iteration, [&](const Dim& dim) { return indices.of(dim); },
          [&](const fh::Symbol& size, const Index& value) {
            Buffer(indices, sizes_, DType::i64).store(number_of(size), indices.value(value));
          });
      run_block(*loop.getBody(), room);
    };
    const Index count = indices.of(loop.getCount());
    if (loop.isParallel()) return run_apart(loop, indices, count, run_iteration);
    indices.for_each(count, [&](const Index& iteration) { run_iteration(iteration, workspace); });
  }

  void mark_finished(LaunchOp launch) {
    LLVM::StoreOp::create(code_.ops, code_.location, code_.i64(std::ssize(program_.launches)).value(),
                          offset_pointer(worker_, offsetof(fh_worker, finished)).value());
    program_.launches.push_back(launch);
  }

  bool runs(LaunchOp launch) const {
    const auto kernel = symbols_.lookup<KernelOp>(launch.getKernel());
    return !only_reserves(kernel) && !is_alias(launch, kernel);
  }

  /// Kernels run one at a time, so they all have one workspace, just past the planned tensors.
  void run_block(mlir::Block& block, PlaceAttr workspace) {
    for (Operation& op : block) {
      if (auto loop = dyn_cast<LoopOp>(op)) run_loop(loop, workspace);
      auto launch = dyn_cast<LaunchOp>(op);
      if (!launch || !runs(launch)) continue;
      const int64_t end = workspace.getAt() + kernels_.workspace_bytes(launch.getKernel());
      if (workspace.getSpace() == "private")
        program_.scratch_bytes = std::max(program_.scratch_bytes, kernels_.scratch_bytes() + end);
      else
        program_.entries.back().arena_bytes = std::max(program_.entries.back().arena_bytes, end);
      SmallVector<Value> arguments = {worker_.value(), sizes_.value(), address_of(workspace)};
      for (const Value tensor : launch.getOperands()) arguments.push_back(address_of(place_of(tensor)));
      for (const Value tensor : launch.getResults()) arguments.push_back(address_of(place_of(tensor)));
      kernels_.call(launch.getKernel(), instruction_set_, arguments);
      if (!launch->getParentOfType<EntryOp>().getPacker()) mark_finished(launch);
      call_barrier(worker_);
    }
  }

  Vals launch_all(EntryOp variant) {
    run_block(*variant.getBody(),
              PlaceAttr::get(variant.getContext(), "arena", variant.getArenaBytesAttr().getInt()));
    if (llvm::none_of(variant.getOps<LaunchOp>(), [&](LaunchOp launch) { return runs(launch); }))
      call_barrier(worker_);
    return {};
  }

  Builder& code_;
  Program& program_;
  const KernelFunctions& kernels_;
  const mlir::SymbolTable& symbols_;
  Val frame_;
  Val worker_;
  mlir::Type pointer_;
  Val instruction_set_;
  Val sizes_;
  ModuleOp module_;
  /// While the whole team runs an iteration of a parallel loop, its tensors lie at this offset in the arena.
  std::optional<int64_t> private_in_arena_;
};

} // namespace

Program generate(ModuleOp model, const Target& target, function_ref<bool(EntryOp)> is_chosen) {
  load_code_dialects(*model.getContext());
  Program program;
  program.code = ModuleOp::create(model.getLoc());
  program.sizes = symbols_under(model);
  const KernelFunctions kernels(program, model, target, is_chosen);
  program.scratch_bytes = kernels.scratch_bytes();

  const mlir::SymbolTable symbols(model);
  for (EntryOp entry : model.getOps<EntryOp>()) {
    if (entry.isVariant() || !is_chosen(entry)) continue;
    const std::string name = "entry." + std::to_string(program.entries.size());
    program.entries.push_back({entry, name, 0});
    define_function(program, name, target, 2, entry.getLoc(),
                    [&](Builder& code) { EntryFunction(code, program, kernels, symbols).emit(entry); });
  }
  return program;
}

} // namespace fhc::cpu
