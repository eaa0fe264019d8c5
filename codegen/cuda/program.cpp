#include "codegen/cuda/program.h"

#include "codegen/common/lowering.h"
#include "codegen/cuda/kernel.h"
#include "compiler/ir/properties.h"

#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>

namespace fhc::cuda {
namespace {

namespace LLVM = mlir::LLVM;

constexpr unsigned global_space = 1;
constexpr unsigned shared_space = 3;

void emit_kernel(Launches& launches) {
  for (Operation& op : *launches.op.getBody()) {
    if (isa<ContractOp>(op)) return emit_matmul(launches);
    if (auto attention = dyn_cast<AttentionOp>(op)) return emit_attention(launches, attention);
    if (auto gradient = dyn_cast<AttentionGradOp>(op)) return emit_attention_grad(launches, gradient);
    if (auto scatter = dyn_cast<ScatterOp>(op)) return emit_scatter(launches, scatter);
    if (auto cumsum = dyn_cast<CumsumOp>(op)) return emit_cumsum(launches, cumsum);
    if (auto top_k = dyn_cast<TopKOp>(op)) return emit_top_k(launches, top_k);
    if (auto interleave = dyn_cast<InterleaveOp>(op)) return emit_interleave(launches, interleave);
  }
  emit_loop(launches);
}

class FunctionWriter final : public Launches {
public:
  FunctionWriter(ModuleOp model, ModuleOp code, Program& program)
      : ops_(model.getContext()), code_(code), program_(program), sizes_(symbols_under(model)) {
    target = program.target;
    model.walk([&](LoopOp loop) { collect_symbols(loop.getIndex(), counters_); });
    ops_.setInsertionPointToEnd(code.getBody());
    LLVM::GlobalOp::create(ops_, code.getLoc(), LLVM::LLVMArrayType::get(ops_.getI8Type(), 0), false,
                           LLVM::Linkage::External, shared_symbol, mlir::Attribute(), 1024, shared_space);
  }

  void write(KernelOp kernel) {
    op = kernel;
    workspace_bytes = 0;
    callee_ = &program_.callees[kernel.getSymName()];
    callee_->counters = llvm::filter_to_vector(
        symbols_under(kernel), [&](const fh::Symbol& size) { return llvm::is_contained(counters_, size); });
    emit_kernel(*this);
    callee_->workspace_bytes = workspace_bytes;
  }

  void add(int64_t threads, function_ref<void(Kernel&)> body) override {
    std::string name = "fh_" + op.getSymName().str();
    if (!callee_->functions.empty()) name += "_part" + std::to_string(callee_->functions.size() + 1);
    SmallVector<mlir::Type> parameters(2 + op.getBody()->getNumArguments() + op.getYielded().size(),
                                       LLVM::LLVMPointerType::get(ops_.getContext(), global_space));
    parameters.append(callee_->counters.size(), ops_.getI64Type());

    ops_.setInsertionPointToEnd(code_.getBody());
    auto function = LLVM::LLVMFuncOp::create(
        ops_, op.getLoc(), name,
        LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(ops_.getContext()), parameters));
    function->setAttr(mlir::NVVM::NVVMDialect::getKernelFuncAttrName(), ops_.getUnitAttr());
    function->setAttr(mlir::NVVM::NVVMDialect::getReqntidAttrName(),
                      ops_.getDenseI32ArrayAttr({static_cast<int32_t>(threads)}));
    function.setDenormalFpMathF32("preserve-sign,preserve-sign");
    function.setConvergent(true);
    ops_.setInsertionPointToEnd(function.addEntryBlock(ops_));
    Builder code(ops_, op.getLoc());
    Kernel kernel(op, code, target, threads, sizes_, callee_->counters);
    body(kernel);
    LLVM::ReturnOp::create(ops_, op.getLoc(), mlir::ValueRange());
    function->setAttr(mlir::NVVM::NVVMDialect::getMinctasmAttrName(),
                      ops_.getI32IntegerAttr(static_cast<int32_t>(kernel.resident_blocks)));

    if (kernel.shared_bytes() > target.max_shared_bytes())
      throw std::runtime_error(
          source_line(op.getLoc()) + "the kernel for this op needs " + std::to_string(kernel.shared_bytes()) +
          " bytes of a GPU's shared memory, and the limit is " + std::to_string(target.max_shared_bytes()));
    callee_->functions.push_back(std::ssize(program_.functions));
    // The runtime knows a call's sizes, but not a loop's counter.
    const Dim is_needed = callee_->counters.empty() ? kernel.is_needed : 1;
    program_.functions.push_back({name, threads, kernel.most_blocks(), kernel.shared_bytes(), is_needed});
  }

private:
  OpBuilder ops_;
  ModuleOp code_;
  Program& program_;
  SmallVector<fh::Symbol> sizes_;
  SmallVector<fh::Symbol> counters_;
  Program::Callee* callee_ = nullptr;
};

std::string to_ptx(ModuleOp code, const Target& target) {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  mlir::registerNVVMDialectTranslation(*code.getContext());
  const std::unique_ptr<llvm::TargetMachine> machine =
      machine_for("nvptx64-nvidia-cuda", target.is_hopper() ? "sm_90a" : "sm_80", ptx_feature);
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = to_llvm(code, *machine, context);
  optimise(*module, *machine);
  llvm::SmallString<0> ptx;
  llvm::raw_svector_ostream out(ptx);
  write_code(*module, *machine, MachineCode::assembly, out);
  return std::string(ptx);
}

} // namespace

Program compile(ModuleOp model, const Target& target) {
  load_code_dialects(*model.getContext());
  model.getContext()->loadDialect<mlir::NVVM::NVVMDialect>();
  const mlir::OwningOpRef<ModuleOp> code = ModuleOp::create(model.getLoc());
  Program program{target};
  FunctionWriter writer(model, *code, program);
  for (const KernelOp kernel : kernels_of(model, [](EntryOp entry) { return !entry.getPacker(); }))
    writer.write(kernel);
  program.ptx = to_ptx(*code, target);
  return program;
}

} // namespace fhc::cuda
