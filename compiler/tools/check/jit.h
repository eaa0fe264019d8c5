// Loads generated code into this process.
#pragma once

#include "codegen/cpu/target.h"
#include "runtime/core/model.h"

#include <memory>

namespace llvm {
class Module;
}

namespace fhc {

/// Loads the same object code that fhc would hand to the linker. It stays loaded as long as the result lives.
std::shared_ptr<const fh_model> load_code(llvm::Module& code, const cpu::Target& target);

} // namespace fhc
