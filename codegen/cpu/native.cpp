// From a model to machine code.
#include "codegen/cpu/program.h"

#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

namespace fhc::cpu {
namespace {

void register_back_ends() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

std::unique_ptr<llvm::Module> with_tables(ModuleOp model, const Program& program, const Target& target,
                                          StringRef checkpoint, llvm::LLVMContext& context,
                                          const DeviceTables* device) {
  const std::unique_ptr<llvm::TargetMachine> machine = machine_of(target);
  std::unique_ptr<llvm::Module> module = to_llvm(*program.code, *machine, context);
  add_tables(*module, model, program, target, checkpoint, device);
  return module;
}

} // namespace

std::unique_ptr<llvm::TargetMachine> machine_of(const Target& target) {
  static std::once_flag once;
  std::call_once(once, register_back_ends);
  return machine_for(target.triple, target.cpu, target.enabled_features());
}

std::unique_ptr<llvm::Module> translate(ModuleOp model, const Target& target, StringRef checkpoint,
                                        llvm::LLVMContext& context, const DeviceTables* device) {
  const Program program =
      generate(model, target, [&](EntryOp entry) { return device == nullptr || entry.getPacker(); });
  return with_tables(model, program, target, checkpoint, context, device);
}

std::unique_ptr<llvm::Module> translate_packers(ModuleOp model, const Target& target, StringRef checkpoint,
                                                llvm::LLVMContext& context) {
  const Program program = generate(model, target, [](EntryOp entry) { return entry.getPacker(); });
  return with_tables(model, program, target, checkpoint, context, nullptr);
}

void write_machine_code(llvm::Module& module, const Target& target, MachineCode kind,
                        llvm::raw_pwrite_stream& out) {
  write_code(module, *machine_of(target), kind, out);
}

} // namespace fhc::cpu
