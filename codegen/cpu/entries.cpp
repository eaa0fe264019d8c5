// The functions of a program. One team of threads runs a whole entry: its kernels in order, a barrier after
// each.
#include "codegen/cpu/kernel.h"
#include "codegen/cpu/program.h"
#include "compiler/ir/properties.h"
#include "runtime/core/model.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace fhc::cpu {
namespace {

namespace LLVM = mlir::LLVM;

class Generator {
public:
  Generator(ModuleOp model, const Target& target)
      : model_(model), target_(target), ops_(model.getContext()),
        pointer_(LLVM::LLVMPointerType::get(model.getContext())) {
    program_.code = ModuleOp::create(model.getLoc());
    program_.sizes = symbols_under(model);
  }

  Program run(function_ref<bool(EntryOp)> is_chosen) && {
    for (const KernelOp kernel : kernels_of(model_, is_chosen)) add_kernel(kernel);
    // Packers only move bytes, which the baseline does as well.
    for (const KernelOp kernel :
         kernels_of(model_, [&](EntryOp entry) { return is_chosen(entry) && !entry.getPacker(); }))
      add_upgrades(kernel);
    kernel_scratch_bytes_ = program_.scratch_bytes;
    for (EntryOp entry : model_.getOps<EntryOp>())
      if (!entry.getOnes() && is_chosen(entry)) add_entry(entry);
    return std::move(program_);
  }

private:
  struct Callee {
    LLVM::LLVMFuncOp function;
    /// By their numbers in fh_model::instruction_sets. Each serves until the next.
    SmallVector<std::pair<int64_t, LLVM::LLVMFuncOp>> upgrades;
    int64_t workspace_bytes = 0;
  };

  LLVM::LLVMFuncOp define(const std::string& name, const Target& target, size_t pointers,
                          mlir::Location location, function_ref<void(Builder&)> body) {
    ops_.setInsertionPointToEnd(program_.code->getBody());
    const auto type = LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(ops_.getContext()),
                                                  SmallVector<mlir::Type>(pointers, pointer_));
    auto function = LLVM::LLVMFuncOp::create(ops_, location, name, type, LLVM::Linkage::Internal);
    function.setNoInline(true);
    function.setNoUnwind(true);
    function.setTargetCpu(target.cpu);
    if (!target.features.empty())
      function.setTargetFeaturesAttr(
          LLVM::TargetFeaturesAttr::get(ops_.getContext(), target.enabled_features()));
    function.setTuneCpu(target.tuning);
    ops_.setInsertionPointToEnd(function.addEntryBlock(ops_));
    Builder code(ops_, location);
    code.is_for_arm = target.is_arm();
    body(code);
    LLVM::ReturnOp::create(ops_, location, mlir::ValueRange());
    return function;
  }

  LLVM::LLVMFuncOp define_kernel(KernelOp op, const Target& target, const std::string& suffix) {
    const size_t pointers = first_tensor_parameter + op.getBody()->getNumArguments() + op.getYielded().size();
    int64_t& workspace_bytes = kernels_[op.getSymName()].workspace_bytes;
    return define("kernel." + op.getSymName().str() + suffix, target, pointers, op.getLoc(),
                  [&](Builder& code) {
                    Kernel kernel(op, code, target, program_.sizes);
                    emit_kernel(kernel);
                    workspace_bytes = std::max(workspace_bytes, kernel.needs().workspace_bytes);
                    program_.scratch_bytes = std::max(program_.scratch_bytes, kernel.needs().scratch_bytes);
                  });
  }

  void add_kernel(KernelOp op) { kernels_[op.getSymName()].function = define_kernel(op, target_, ""); }

  void add_upgrades(KernelOp op) {
    const bool has_byte_dots =
        llvm::any_of(op.getOps<ContractOp>(), [](ContractOp hero) { return hero.getRounds(); });
    for (const auto [number, upgrade] : llvm::enumerate(target_.upgrades))
      if (has_byte_dots || upgrade.dots != Dots::quads)
        kernels_[op.getSymName()].upgrades.emplace_back(number + 1,
                                                        define_kernel(op, upgrade, "." + upgrade.name));
  }

  void call(Builder& code, Callee callee, SmallVector<Value> arguments) {
    const auto address = [&](LLVM::LLVMFuncOp function) { return code.emit<LLVM::AddressOfOp>(function); };
    Val chosen = address(callee.function);
    for (const auto& [number, function] : callee.upgrades)
      chosen = select(instruction_set_ >= number, address(function), chosen);
    arguments.insert(arguments.begin(), chosen.value());
    LLVM::CallOp::create(ops_, code.location, callee.function.getFunctionType(), arguments);
  }

  void add_entry(EntryOp entry) {
    const std::string name = "entry." + std::to_string(program_.entries.size());
    program_.entries.push_back({entry, name, 0});
    define(name, target_, 2, entry.getLoc(), [&](Builder& code) {
      frame_ = {code, ops_.getInsertionBlock()->getArgument(0)};
      worker_ = {code, ops_.getInsertionBlock()->getArgument(1)};
      instruction_set_ = load_word(frame_, offsetof(fh_frame, instruction_set) / 8, ops_.getI64Type());
      if (entry.getPacker())
        sizes_ = frame_field(offsetof(fh_frame, sizes));
      else
        copy_sizes(code);
      choose(code, variants_of(entry));
    });
  }

  Val frame_field(size_t offset) const {
    return load_word(frame_, static_cast<int64_t>(offset / 8), pointer_);
  }

  /// Runs the first variant that fits the call; the last fits all.
  Vals choose(Builder& code, ArrayRef<EntryOp> variants) {
    EntryOp first = variants.front();
    if (variants.size() == 1) return launch_all(code, first);
    Val fits = code.constant(ops_.getI1Type(), 1);
    for (const StringRef name : first.getOnesAttr().getAsValueRange<mlir::StringAttr>()) {
      const auto* symbol = llvm::find_if(
          program_.sizes, [&](const fh::Symbol& size) { return StringRef(size.name.view()) == name; });
      fits = fits & eq(load_word(sizes_, number_of(*symbol), ops_.getI64Type()), 1);
    }
    return code.branch(
        fits, [&] { return launch_all(code, first); }, [&] { return choose(code, variants.drop_front()); });
  }

  Value address_of(PlaceAttr place) const {
    const StringRef space = place.getSpace();
    if (space == "input")
      return load_word(frame_field(offsetof(fh_frame, inputs)), place.getAt(), pointer_).value();
    if (space == "output")
      return load_word(frame_field(offsetof(fh_frame, outputs)), place.getAt(), pointer_).value();
    if (space == "private") {
      const Val scratch = load_word(worker_, offsetof(fh_worker, scratch) / 8, pointer_);
      return offset_pointer(scratch, kernel_scratch_bytes_ + place.getAt()).value();
    }
    size_t field = offsetof(fh_frame, arena);
    if (space == "weights") field = offsetof(fh_frame, weights);
    if (space == "state") field = offsetof(fh_frame, state);
    return offset_pointer(frame_field(field), place.getAt()).value();
  }

  int64_t number_of(const fh::Symbol& size) const {
    return llvm::find(program_.sizes, size) - program_.sizes.begin();
  }

  /// Each worker has its own copy of the sizes, to which loops add their counters.
  void copy_sizes(Builder& code) {
    sizes_ =
        code.emit<LLVM::AllocaOp>(pointer_, ops_.getI64Type(), code.i64(std::ssize(program_.sizes)).value());
    const Value bytes = code.i64(8 * std::ssize(program_.sizes)).value();
    LLVM::MemcpyOp::create(ops_, code.location, sizes_.value(),
                           frame_field(offsetof(fh_frame, sizes)).value(), bytes, false);
  }

  void run_loop(Builder& code, LoopOp loop, PlaceAttr workspace) {
    IndexBuilder indices(code);
    SmallVector<fh::Symbol> symbols;
    collect_symbols(loop.getCount(), symbols);
    for (const fh::Symbol& size : symbols)
      indices.define_size(size.name.view(), load_word(sizes_, number_of(size), ops_.getI64Type()));
    const auto set = [&](const Dim& size, const Index& value) {
      if (size.is_static()) return;
      const Buffer sizes(indices, sizes_, DType::i64);
      sizes.store(number_of(size.terms()[0].factors[0].symbol), indices.value(value));
    };
    const auto run_turn = [&](const Index& turn) {
      set(loop.getIndex(), turn);
      run_block(code, *loop.getBody(), workspace);
    };
    const Index count = indices.of(loop.getCount());
    if (!loop.getBatch()) return indices.for_each(count, run_turn);

    const Val team = worker_;
    workspace = PlaceAttr::get(ops_.getContext(), "private", loop.getPrivateBytesAttr().getInt());
    for_each_task(team, indices, count, [&](const Index& turn) {
      const Dim& block = loop.getBlockAttr().getValue();
      set(block, min(indices.of(loop.getBatchAttr().getValue()) - (turn * block.max()), block.max()));
      worker_ = load_word(team, offsetof(fh_worker, alone) / 8, pointer_);
      run_turn(turn);
    });
    worker_ = team;
    call_barrier(worker_);
  }

  void mark_finished(Builder& code, LaunchOp launch) {
    LLVM::StoreOp::create(ops_, code.location, code.i64(std::ssize(program_.launches)).value(),
                          offset_pointer(worker_, offsetof(fh_worker, finished)).value());
    program_.launches.push_back(launch);
  }

  /// Kernels run one at a time, so they all have one workspace, just past the planned tensors.
  void run_block(Builder& code, mlir::Block& block, PlaceAttr workspace) {
    for (Operation& op : block) {
      if (auto loop = dyn_cast<LoopOp>(op)) run_loop(code, loop, workspace);
      auto launch = dyn_cast<LaunchOp>(op);
      if (!launch || !kernels_.contains(launch.getKernel())) continue;
      const Callee& callee = kernels_.at(launch.getKernel());
      const int64_t end = workspace.getAt() + callee.workspace_bytes;
      if (workspace.getSpace() == "private")
        program_.scratch_bytes = std::max(program_.scratch_bytes, kernel_scratch_bytes_ + end);
      else
        program_.entries.back().arena_bytes = std::max(program_.entries.back().arena_bytes, end);
      SmallVector<Value> arguments = {worker_.value(), sizes_.value(), address_of(workspace)};
      for (const Value tensor : launch.getOperands()) arguments.push_back(address_of(place_of(tensor)));
      for (const Value tensor : launch.getResults()) arguments.push_back(address_of(place_of(tensor)));
      call(code, callee, arguments);
      if (!launch->getParentOfType<EntryOp>().getPacker()) mark_finished(code, launch);
      call_barrier(worker_);
    }
  }

  Vals launch_all(Builder& code, EntryOp variant) {
    run_block(code, *variant.getBody(),
              PlaceAttr::get(ops_.getContext(), "arena", variant.getArenaBytesAttr().getInt()));
    if (variant.getOps<LaunchOp>().empty()) call_barrier(worker_);
    return {};
  }

  ModuleOp model_;
  const Target& target_;
  OpBuilder ops_;
  mlir::Type pointer_;
  Program program_;
  llvm::StringMap<Callee> kernels_;
  int64_t kernel_scratch_bytes_ = 0; ///< past which a worker keeps its private tensors
  Val frame_;
  Val worker_;
  Val sizes_;
  Val instruction_set_;
};

} // namespace

Program generate(ModuleOp model, const Target& target, function_ref<bool(EntryOp)> is_chosen) {
  load_code_dialects(*model.getContext());
  return Generator(model, target).run(is_chosen);
}

} // namespace fhc::cpu
