// fhc build --trace
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Adds the twins that runtime/diagnostics/trace.h describes.
void add_twins(ModuleOp model);

} // namespace fhc
