// Routines that do not depend on each other share a launch, in which each has a range of the blocks.
#pragma once

#include "codegen/cuda/program.h"
#include "codegen/cuda/schedule/device_functions.h"

namespace fhc::cuda {

/// A routine with what it is called on.
struct Member {
  const DeviceFunction* device_function;
  Program::BlockRange range;
  SmallVector<fh_argument> arguments;
};

class HorizontalFuser {
public:
  HorizontalFuser(ModuleOp code, Program& program) : code_(code), program_(program) {}

  /// As few as the members fit into.
  SmallVector<Program::Launch, 1> launches_for(SmallVector<Member, 0> members);

private:
  Program::Launch launch_for(llvm::MutableArrayRef<Member> members);

  ModuleOp code_;
  Program& program_;
  llvm::StringMap<int64_t>
      numbers_; ///< of the functions, by their routines and the parameters that those get
};

} // namespace fhc::cuda
