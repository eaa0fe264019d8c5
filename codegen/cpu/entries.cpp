// The functions of a program's entries. One team of threads runs a whole entry: its kernels in order, a
// barrier after each.
#include "codegen/cpu/kernel.h"
#include "codegen/cpu/kernel_functions.h"
#include "compiler/ir/iterations.h"
#include "compiler/ir/properties.h"
#include "runtime/core/model.h"

namespace fhc::cpu {
namespace {

namespace LLVM = mlir::LLVM;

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
    sizes_ = frame_field(offsetof(fh_frame, sizes));
    if (!entry.getPacker()) copy_sizes();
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
    if (space == "private") { // past the kernels' own scratch
      const Val scratch = load_word(worker_, offsetof(fh_worker, scratch) / 8, pointer_);
      return offset_pointer(scratch, kernels_.scratch_bytes() + place.getAt()).value();
    }
    size_t field = offsetof(fh_frame, arena);
    if (space == "weights") field = offsetof(fh_frame, weights);
    if (space == "state") field = offsetof(fh_frame, state);
    return offset_pointer(frame_field(field), place.getAt()).value();
  }

  int64_t number_of(const fh::Symbol& size) const { return place_among(program_.sizes, size.name.view()); }

  /// Each worker has its own copy of the sizes, to which loops add their counters.
  void copy_sizes() {
    const int64_t count = std::ssize(program_.sizes);
    const Val given = std::exchange(
        sizes_, code_.emit<LLVM::AllocaOp>(pointer_, code_.ops.getI64Type(), code_.i64(count).value()));
    LLVM::MemcpyOp::create(code_.ops, code_.location, sizes_.value(), given.value(),
                           code_.i64(8 * count).value(), false);
  }

  void run_loop(LoopOp loop, PlaceAttr workspace) {
    IndexBuilder indices(code_);
    SmallVector<fh::Symbol> symbols;
    collect_symbols(loop.getCount(), symbols);
    for (const fh::Symbol& size : symbols)
      indices.define_size(size.name.view(), load_word(sizes_, number_of(size), code_.ops.getI64Type()));
    const auto run_iteration = [&](const Index& iteration) {
      set_sizes_of_iteration(
          loop, iteration, [&](const Dim& dim) { return indices.of(dim); },
          [&](const fh::Symbol& size, const Index& value) {
            Buffer(indices, sizes_, DType::i64).store(number_of(size), indices.value(value));
          });
      run_block(*loop.getBody(), workspace);
    };
    const Index count = indices.of(loop.getCount());
    if (!loop.getBatch()) return indices.for_each(count, run_iteration);

    const Val team = worker_;
    workspace = PlaceAttr::get(loop.getContext(), "private", loop.getPrivateBytesAttr().getInt());
    for_each_task(team, indices, count, [&](const Index& iteration) {
      worker_ = load_word(team, offsetof(fh_worker, alone) / 8, pointer_);
      run_iteration(iteration);
    });
    worker_ = team;
    call_barrier(worker_);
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
