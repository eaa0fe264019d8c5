// The functions of a program's kernels, one for each instruction set, and the calls that choose among them.
#pragma once

#include "codegen/common/builder.h"
#include "codegen/cpu/program.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace fhc::cpu {

/// Adds a function whose parameters are all pointers.
mlir::LLVM::LLVMFuncOp define_function(Program& program, const std::string& name, const Target& target,
                                       size_t pointers, mlir::Location location,
                                       function_ref<void(Builder&)> body);

class KernelFunctions {
public:
  /// Adds to the program a function for each kernel that the chosen entries launch.
  KernelFunctions(Program& program, ModuleOp model, const Target& target,
                  function_ref<bool(EntryOp)> is_chosen);

  /// Gives the most scratch that any kernel needs.
  int64_t scratch_bytes() const { return scratch_bytes_; }
  int64_t workspace_bytes(StringRef kernel) const { return callees_.at(kernel).workspace_bytes; }

  /// `instruction_set` is a number in fh_model::instruction_sets.
  void call(StringRef kernel, Val instruction_set, SmallVector<Value> arguments) const;

private:
  struct Callee {
    mlir::LLVM::LLVMFuncOp function;
    /// These are keyed by the numbers of their instruction sets. Each also serves the sets up to the next
    /// one's.
    SmallVector<std::pair<int64_t, mlir::LLVM::LLVMFuncOp>> upgrades;
    int64_t workspace_bytes = 0;
  };

  mlir::LLVM::LLVMFuncOp define(Program& program, KernelOp op, const Target& target,
                                const std::string& suffix);

  llvm::StringMap<Callee> callees_;
  int64_t scratch_bytes_ = 0;
};

} // namespace fhc::cpu
