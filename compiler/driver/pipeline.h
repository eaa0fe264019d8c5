// The compiler as a library: from the text of a model to what a back end takes.
#pragma once

#include "codegen/cpu/program.h"

namespace fhc {

std::unique_ptr<mlir::MLIRContext> make_context();

/// Parses and verifies; throws std::runtime_error with the first diagnostic.
mlir::OwningOpRef<ModuleOp> parse_model(StringRef text, mlir::MLIRContext& context);

/// The pass `differentiate`, with its warnings on stderr; throws std::runtime_error if it fails.
void derive_gradients(ModuleOp model);

/// Runs every pass, which leaves the model ready for cpu::compile.
void lower(ModuleOp model, const cpu::Target& target);

} // namespace fhc
