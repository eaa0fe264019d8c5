// Horizontal fusion: independent jobs share one launch, in which each gets a range of the blocks. A dependent
// launch costs about 3 us, which is more than most small kernels take.
//
//     before:  a<<<4>>>  b<<<2>>>        after:  wave<<<6>>>, in which blocks 0 to 3 run a, and 4 and 5 run b
#pragma once

#include "codegen/cuda/program.h"
#include "codegen/cuda/schedule/device_functions.h"

#include <llvm/ADT/StringSet.h>

namespace fhc::cuda {

/// A device function with the arguments of one call.
struct Member {
  const DeviceFunction* device_function;
  Program::BlockRange range;
  SmallVector<Argument> arguments;
};

class HorizontalFuser {
public:
  HorizontalFuser(ModuleOp code, Program& program) : code_(code), program_(program) {}

  /// Packs the members into as few launches as they fit.
  SmallVector<Program::Launch, 1> launches_for(SmallVector<Member, 0> members);

private:
  Program::Launch launch_for(llvm::MutableArrayRef<Member> members);

  ModuleOp code_;
  Program& program_;
  /// This finds a PTX entry's number by its device functions and the parameters that they get.
  llvm::StringMap<int64_t> numbers_;
  llvm::StringSet<> names_;
};

} // namespace fhc::cuda
