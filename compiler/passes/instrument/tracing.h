// With `fhc build --trace`, each entry gets a clone that gives its named values and writes no state.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Adds the traced clones that runtime/diagnostics/trace.h describes.
void add_traced_clones(ModuleOp model);

} // namespace fhc
