// Generates each job as device functions, which the PTX's entries call, and which are inlined only after they
// are optimised. So equal jobs are generated and optimised once, whichever others they share a launch with.
#pragma once

#include "codegen/cuda/kernel.h"
#include "compiler/analysis/partition.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace fhc::cuda {

/// A device function takes the sizes, the workspace, the tensors and the loop counters, and then its block's
/// number and the count of its blocks as i32.
struct DeviceFunction {
  mlir::LLVM::LLVMFuncOp function;
  std::string name; ///< An entry that calls only this function gets this name.
  int64_t threads;
  int64_t blocks = 1; ///< At most this many blocks can have work.
  int64_t shared_bytes = 0;
  int64_t resident_blocks = 1;
  Dim is_needed = 1;
};

/// The device functions that were generated for a job.
struct Callee {
  SmallVector<DeviceFunction, 1> parts; ///< Each needs a launch after the one before it.
  SmallVector<fh::Symbol> counters;     ///< These count the loops around the job.
  int64_t workspace_bytes = 0;
};

class DeviceFunctions final : private Launches {
public:
  DeviceFunctions(ModuleOp model, ModuleOp code, const Target& target);

  struct Call {
    const Callee* callee;
    SmallVector<PlaceAttr> tensors;
  };
  /// Generates the job, unless an equal one exists. Throws if a kernel exceeds the GPU's limits.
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
  llvm::StringMap<Callee> callees_; ///< The key is a kernel's name, or a vertical fusion's signature.
  Callee* callee_ = nullptr;
  SmallVector<fh::Symbol> sizes_; ///< The current callee needs these sizes.
};

mlir::Type global_pointer(OpBuilder& ops);
/// Adds a function without results, and sets the insertion point of `ops` to its body.
mlir::LLVM::LLVMFuncOp add_function(OpBuilder& ops, ModuleOp code, mlir::Location location, StringRef name,
                                    ArrayRef<mlir::Type> parameters);

} // namespace fhc::cuda
