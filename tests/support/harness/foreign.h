// Lets code that was generated for wider vectors, or for other dot products, run on this machine.
#pragma once

#include <llvm/IR/Module.h>

namespace fh::test {

/// Replaces each x86 intrinsic by plain LLVM instructions that do what the manual says it does. The
/// emulating machine's registers hold `vector_bytes`.
void emulate_intrinsics(llvm::Module& module, int64_t vector_bytes);

} // namespace fh::test
