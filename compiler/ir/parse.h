// Reads a model from the text that the DSL prints.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

std::unique_ptr<mlir::MLIRContext> make_context();

/// Parses and verifies; throws std::runtime_error with the first diagnostic.
mlir::OwningOpRef<ModuleOp> parse_model(StringRef text, mlir::MLIRContext& context);

} // namespace fhc
