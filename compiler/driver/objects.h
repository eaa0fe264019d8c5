#pragma once

#include "codegen/cpu/program.h"
#include "compiler/toolchain/timings.h"
#include "compiler/toolchain/toolchain.h"

namespace fhc {

/// Optimises the code and compiles it into object files in `work`, whose paths it gives. It takes the module
/// apart. The objects' bytes depend on neither the threads nor the cache.
std::vector<std::string> write_objects(llvm::Module& code, const cpu::Target& target, Cache& cache,
                                       const WorkDirectory& work, Timings& timings);

} // namespace fhc
