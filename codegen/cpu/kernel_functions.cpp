#include "codegen/cpu/kernel_functions.h"

#include "codegen/cpu/kernel.h"
#include "compiler/ir/properties.h"

namespace fhc::cpu {

namespace LLVM = mlir::LLVM;

LLVM::LLVMFuncOp define_function(Program& program, const std::string& name, const Target& target,
                                 size_t pointers, mlir::Location location,
                                 function_ref<void(Builder&)> body) {
  OpBuilder ops = OpBuilder::atBlockEnd(program.code->getBody());
  const auto type = LLVM::LLVMFunctionType::get(
      LLVM::LLVMVoidType::get(ops.getContext()),
      SmallVector<mlir::Type>(pointers, LLVM::LLVMPointerType::get(ops.getContext())));
  auto function = LLVM::LLVMFuncOp::create(ops, location, name, type, LLVM::Linkage::Internal);
  function.setNoInline(true);
  function.setNoUnwind(true);
  function.setTargetCpu(target.cpu);
  if (!target.features.empty())
    function.setTargetFeaturesAttr(
        LLVM::TargetFeaturesAttr::get(ops.getContext(), target.enabled_features()));
  function.setTuneCpu(target.tuning);
  ops.setInsertionPointToEnd(function.addEntryBlock(ops));
  Builder code(ops, location);
  code.is_for_arm = target.is_arm();
  code.is_for_avx512 = StringRef(target.features).contains("avx512f");
  body(code);
  LLVM::ReturnOp::create(ops, location, mlir::ValueRange());
  return function;
}

KernelFunctions::KernelFunctions(Program& program, ModuleOp model, const Target& target,
                                 function_ref<bool(EntryOp)> is_chosen) {
  for (KernelOp op : kernels_of(model, is_chosen))
    callees_[op.getSymName()].function = define(program, op, target, "");

  // Packers only move bytes, which the baseline does as well.
  for (KernelOp op :
       kernels_of(model, [&](EntryOp entry) { return is_chosen(entry) && !entry.getPacker(); })) {
    const bool has_byte_dots =
        llvm::any_of(op.getOps<ContractOp>(), [](ContractOp hero) { return is_quantized(hero); });
    for (const auto [number, upgrade] : llvm::enumerate(target.upgrades))
      if (has_byte_dots || upgrade.dots != Dots::quads)
        callees_[op.getSymName()].upgrades.emplace_back(number + 1,
                                                        define(program, op, upgrade, "." + upgrade.name));
  }
}

LLVM::LLVMFuncOp KernelFunctions::define(Program& program, KernelOp op, const Target& target,
                                         const std::string& suffix) {
  const size_t pointers = first_tensor_parameter + op.getBody()->getNumArguments() + op.getYielded().size();
  int64_t& workspace = callees_[op.getSymName()].workspace_bytes;
  const auto body = [&](Builder& code) {
    Kernel kernel(op, code, target, program.sizes);
    emit_kernel(kernel);
    workspace = std::max(workspace, kernel.needs().workspace_bytes);
    scratch_bytes_ = std::max(scratch_bytes_, kernel.needs().scratch_bytes);
  };
  return define_function(program, "kernel." + op.getSymName().str() + suffix, target.as_needed_by(op),
                         pointers, op.getLoc(), body);
}

void KernelFunctions::call(StringRef kernel, Val instruction_set, SmallVector<Value> arguments) const {
  Builder& code = instruction_set.builder();
  Callee callee = callees_.at(kernel);
  const auto address = [&](LLVM::LLVMFuncOp function) { return code.emit<LLVM::AddressOfOp>(function); };
  Val chosen = address(callee.function);
  for (const auto& [number, function] : callee.upgrades)
    chosen = select(instruction_set >= number, address(function), chosen);
  arguments.insert(arguments.begin(), chosen.value());
  LLVM::CallOp::create(code.ops, code.location, callee.function.getFunctionType(), arguments);
}

} // namespace fhc::cpu
