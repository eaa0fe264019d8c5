// From a model's C++ file to its graph: compiles the file, runs it with the settings, and reads what it
// prints.
#pragma once

#include "compiler/driver/options.h"
#include "compiler/ir/dialect.h"

namespace fhc {

/// The graph is verified, and the checkpoint, if there is one, holds every parameter.
mlir::OwningOpRef<ModuleOp> load_model(const ModelOptions& options, mlir::MLIRContext& context);

} // namespace fhc
