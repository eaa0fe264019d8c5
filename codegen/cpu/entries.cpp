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

  void run_loop(Builder& code, LoopOp loop, int64_t planned) {
    IndexBuilder indices(code);
    SmallVector<fh::Symbol> symbols;
    collect_symbols(loop.getCount(), symbols);
    for (const fh::Symbol& size : symbols)
      indices.define_size(size.name.view(), load_word(sizes_, number_of(size), ops_.getI64Type()));
    const Buffer sizes(indices, sizes_, DType::i64);
    const fh::Symbol& counter = loop.getIndex().terms()[0].factors[0].symbol;
    indices.for_each(indices.of(loop.getCount()), [&](const Index& turn) {
      if (llvm::is_contained(program_.sizes, counter)) sizes.store(number_of(counter), indices.value(turn));
      run_block(code, *loop.getBody(), planned);
    });
  }

  void mark_finished(Builder& code, LaunchOp launch) {
    LLVM::StoreOp::create(ops_, code.location, code.i64(std::ssize(program_.launches)).value(),
                          offset_pointer(worker_, offsetof(fh_worker, finished)).value());
    program_.launches.push_back(launch);
  }

  /// Kernels run one at a time, so they all have their workspace just past the `planned` tensors.
  void run_block(Builder& code, mlir::Block& block, int64_t planned) {
    int64_t& arena_bytes = program_.entries.back().arena_bytes;
    for (Operation& op : block) {
      if (auto loop = dyn_cast<LoopOp>(op)) run_loop(code, loop, planned);
      auto launch = dyn_cast<LaunchOp>(op);
      if (!launch) continue;
      const Callee& callee = kernels_.at(launch.getKernel());
      arena_bytes = std::max(arena_bytes, planned + callee.workspace_bytes);
      SmallVector<Value> arguments = {worker_.value(), sizes_.value(),
                                      address_of(PlaceAttr::get(ops_.getContext(), "arena", planned))};
      for (const Value tensor : launch.getOperands()) arguments.push_back(address_of(place_of(tensor)));
      for (const Value tensor : launch.getResults()) arguments.push_back(address_of(place_of(tensor)));
      call(code, callee, arguments);
      if (!launch->getParentOfType<EntryOp>().getPacker()) mark_finished(code, launch);
      call_barrier(worker_);
    }
  }

  Vals launch_all(Builder& code, EntryOp variant) {
    run_block(code, *variant.getBody(), variant.getArenaBytesAttr().getInt());
    if (variant.getOps<LaunchOp>().empty()) call_barrier(worker_);
    return {};
  }

  ModuleOp model_;
  const Target& target_;
  OpBuilder ops_;
  mlir::Type pointer_;
  Program program_;
  llvm::StringMap<Callee> kernels_;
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
