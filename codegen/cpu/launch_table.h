// Writes the structures of runtime/core/launches.h, from which a profile learns each launch's work and lines.
#pragma once

#include "codegen/cpu/program.h"

namespace fhc::cpu {

/// Defines `fh_compiled_launches`.
void add_launch_table(llvm::Module& module, ModuleOp model, const Program& program);

} // namespace fhc::cpu
