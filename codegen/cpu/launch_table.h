// The structures of runtime/core/launches.h.
#pragma once

#include "codegen/cpu/program.h"

namespace fhc::cpu {

/// Defines `fh_compiled_launches`.
void add_launch_table(llvm::Module& module, ModuleOp model, const Program& program);

/// Removes it again, with all that it points to.
void drop_launch_table(llvm::Module& module);

} // namespace fhc::cpu
