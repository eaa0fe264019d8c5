#include "codegen/common/lowering.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/LLVMCommon/ConversionTarget.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

namespace fhc {
namespace {

[[noreturn]] void internal_error(const llvm::Twine& what) {
  llvm::reportFatalInternalError("internal error in fhc: " + what);
}

/// All dialects are lowered in one conversion, which takes a third of the time of MLIR's four passes.
void lower_to_llvm_dialect(ModuleOp code) {
  mlir::MLIRContext& context = *code.getContext();
  context.loadDialect<mlir::cf::ControlFlowDialect>();
  const mlir::LLVMTypeConverter types(&context);
  mlir::RewritePatternSet patterns(&context);
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  mlir::populateVectorToLLVMConversionPatterns(types, patterns);
  mlir::arith::populateArithToLLVMConversionPatterns(types, patterns);
  mlir::LLVMConversionTarget target(context);
  if (failed(mlir::verify(code)) ||
      failed(applyPartialConversion(code, target, std::move(patterns), {.allowPatternRollback = false})))
    internal_error("the generated code could not be lowered");
}

} // namespace

void load_code_dialects(mlir::MLIRContext& context) {
  context.loadDialect<mlir::arith::ArithDialect, mlir::scf::SCFDialect, mlir::vector::VectorDialect,
                      mlir::LLVM::LLVMDialect>();
}

std::unique_ptr<llvm::TargetMachine> machine_for(StringRef triple, StringRef processor, StringRef features) {
  std::string error;
  const llvm::Target* found = llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), error);
  if (found == nullptr) internal_error(error);
  return std::unique_ptr<llvm::TargetMachine>(found->createTargetMachine(
      llvm::Triple(triple), processor, features, llvm::TargetOptions(), llvm::Reloc::PIC_));
}

std::unique_ptr<llvm::Module> to_llvm(ModuleOp code, const llvm::TargetMachine& machine,
                                      llvm::LLVMContext& context) {
  lower_to_llvm_dialect(code);
  mlir::registerBuiltinDialectTranslation(*code.getContext());
  mlir::registerLLVMDialectTranslation(*code.getContext());
  std::unique_ptr<llvm::Module> module = mlir::translateModuleToLLVMIR(code, context, "model");
  if (!module) internal_error("the generated code could not be translated");
  module->setTargetTriple(machine.getTargetTriple());
  module->setDataLayout(machine.createDataLayout());
  return module;
}

/// The generators have chosen loops and vectors already, so LLVM only cleans up after them.
void optimise(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(
      passes, "function(early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,reassociate,"
              "loop-mssa(loop-rotate,licm),loop(indvars,loop-deletion),gvn,instcombine<no-verify-fixpoint>,"
              "adce,simplifycfg),"
              "constmerge"));
  passes.run(module, modules);
}

void write_code(llvm::Module& module, llvm::TargetMachine& machine, MachineCode kind,
                llvm::raw_pwrite_stream& out) {
  llvm::legacy::PassManager passes;
  const auto file_type =
      kind == MachineCode::object ? llvm::CodeGenFileType::ObjectFile : llvm::CodeGenFileType::AssemblyFile;
  if (machine.addPassesToEmitFile(passes, out, nullptr, file_type))
    internal_error("LLVM cannot write this kind of file");
  passes.run(module);
}

} // namespace fhc
