// The code of each job, as functions that entries call and that are inlined only once they are optimised. So
// equal jobs are generated once, whichever others they share a launch with.
#pragma once

#include "codegen/cuda/kernel.h"
#include "compiler/analysis/partition.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace fhc::cuda {

/// Takes the sizes, the workspace, the tensors and the counters, and then its block's number and their count
/// as i32.
struct DeviceFunction {
  mlir::LLVM::LLVMFuncOp function;
  std::string name; ///< for an entry that calls it alone
  int64_t threads;
  int64_t blocks = 1; ///< the most that can have work
  int64_t shared_bytes = 0;
  int64_t resident_blocks = 1;
  Dim is_needed = 1;
};

/// What a job has become.
struct Callee {
  SmallVector<DeviceFunction, 1> parts; ///< each needs a launch after the one before it
  SmallVector<fh::Symbol> counters;     ///< of the loops around it
  int64_t workspace_bytes = 0;
};

class DeviceFunctions final : private Launches {
public:
  DeviceFunctions(ModuleOp model, ModuleOp code, const Target& target);

  struct Call {
    const Callee* callee;
    SmallVector<PlaceAttr> tensors;
  };
  /// Throws if a kernel is past the GPU's limits.
  Call call_for(const Job& job);

private:
  void add(int64_t threads, function_ref<void(Kernel&)> body) override;
  void start_callee(StringRef signature, ArrayRef<fh::Symbol> sizes);
  void add_part(const std::string& name, mlir::Location location, int64_t threads, size_t tensors,
                function_ref<void(Builder&, const Frame&, DeviceFunction&)> body);

  ModuleOp code_;
  Partitioner partitioner_;
  SmallVector<fh::Symbol> all_sizes_;
  SmallVector<fh::Symbol> all_counters_;
  llvm::StringMap<Callee> callees_; ///< by a kernel's name or a chain's signature
  Callee* callee_ = nullptr;
  SmallVector<fh::Symbol> sizes_; ///< that it needs
};

mlir::Type global_pointer(OpBuilder& ops);
/// Adds a function without results, and has `ops` stand in its body.
mlir::LLVM::LLVMFuncOp add_function(OpBuilder& ops, ModuleOp code, mlir::Location location, StringRef name,
                                    ArrayRef<mlir::Type> parameters);

} // namespace fhc::cuda
