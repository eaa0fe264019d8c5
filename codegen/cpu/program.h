// The CPU back end, from a fused and planned module to machine code.
#pragma once

#include "codegen/common/lowering.h"
#include "codegen/common/table_writer.h"
#include "codegen/cpu/target.h"

namespace fhc::cpu {

/// A function for each kernel and each entry, in the scf, arith, vector and llvm dialects.
struct Program {
  mlir::OwningOpRef<ModuleOp> code;
  SmallVector<fh::Symbol> sizes; ///< in the order in which a call passes them
  int64_t scratch_bytes = 0;

  struct Entry {
    EntryOp op;
    std::string function;
    int64_t arena_bytes;
  };
  SmallVector<Entry> entries;     ///< with the packers, and without the variants
  SmallVector<LaunchOp> launches; ///< by the number that the code puts in fh_worker::finished
};

Program generate(ModuleOp model, const Target& target, function_ref<bool(EntryOp)> is_chosen);

/// Defines `fh_compiled_model` of runtime/core/model.h.
void add_tables(llvm::Module& module, ModuleOp model, const Program& program, const Target& target,
                StringRef checkpoint, const DeviceTables* device);

/// The code of the whole model as LLVM IR, not yet optimised, with its tables. With a device, only the
/// packers are code for the CPU.
std::unique_ptr<llvm::Module> translate(ModuleOp model, const Target& target, StringRef checkpoint,
                                        llvm::LLVMContext& context, const DeviceTables* device = nullptr);

/// The same tables, but with no entries other than the packers.
std::unique_ptr<llvm::Module> translate_packers(ModuleOp model, const Target& target, StringRef checkpoint,
                                                llvm::LLVMContext& context);

/// A target machine is not thread-safe, so each thread needs its own.
std::unique_ptr<llvm::TargetMachine> machine_of(const Target& target);

void write_machine_code(llvm::Module& module, const Target& target, MachineCode kind,
                        llvm::raw_pwrite_stream& out);

} // namespace fhc::cpu
