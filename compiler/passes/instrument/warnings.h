// The warnings of `fhc build` about slow paths; compiler/analysis/slow_paths.h finds those.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Prints at most one warning for each line of the model's source. The module must be lowered.
void warn_of_slow_paths(ModuleOp module, llvm::raw_ostream& out);

} // namespace fhc
