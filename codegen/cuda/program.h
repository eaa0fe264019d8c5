// The GPU back end, from a fused and planned module to PTX and the tables that launch it.
#pragma once

#include "codegen/common/table_writer.h"
#include "codegen/cuda/target.h"

#include <llvm/ADT/StringMap.h>

namespace fhc::cuda {

/// The version of PTX that is written, and the first driver that loads it.
inline constexpr const char* ptx_feature = "+ptx83";
inline constexpr int64_t least_driver_version = 12030;

struct Program {
  struct Function {
    std::string name;
    int64_t threads;
    int64_t blocks;
    int64_t shared_bytes;
    Dim is_needed;
  };
  /// What a kernel of the dialect has become.
  struct Callee {
    SmallVector<int64_t> functions;
    SmallVector<fh::Symbol> counters; ///< of the loops around it, which its functions take last
    int64_t workspace_bytes = 0;
  };

  Target target;
  std::string ptx;
  SmallVector<Function> functions;
  llvm::StringMap<Callee> callees;
};

/// Of every kernel that an entry other than a packer launches. Throws if one is past the GPU's limits.
Program compile(ModuleOp model, const Target& target);

/// The structures of runtime/core/device_model.h. A GPU runs the first program that suits it. They must
/// outlive the tables.
DeviceTables tables_of(ModuleOp model, ArrayRef<Program> programs);

} // namespace fhc::cuda
