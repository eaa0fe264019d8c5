// The CPU back end, from a fused and planned module to machine code.
#pragma once

#include "codegen/cpu/target.h"
#include "compiler/ir/dialect.h"

namespace llvm {
class LLVMContext;
class Module;
class raw_pwrite_stream;
} // namespace llvm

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
  SmallVector<Entry> entries; ///< with the packers, and without the variants
};

Program generate(ModuleOp model, const Target& target);

/// Defines `fh_compiled_model` of runtime/core/model.h.
void add_tables(llvm::Module& module, ModuleOp model, const Program& program, const Target& target,
                StringRef checkpoint);

/// The optimised code of the whole model, with its tables.
std::unique_ptr<llvm::Module> compile(ModuleOp model, const Target& target, StringRef checkpoint,
                                      llvm::LLVMContext& context);

enum class MachineCode : uint8_t { object, assembly };
void write_machine_code(llvm::Module& module, const Target& target, MachineCode kind,
                        llvm::raw_pwrite_stream& out);

} // namespace fhc::cpu
