// Turns a model's named values and their gradients into outputs. It works on the graph as the DSL gives it.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Gives the entry an output for each named value, each gradient and each of its own outputs, in the order
/// of a run and named by a fh::host::Label. Returns those. Every `grad` gains the named values as variables.
SmallVector<OutputOp> expose_names(EntryOp entry);

/// What `op` reads, as a Label lists it; empty unless that is a parameter, an input or state of floats.
std::string source_read_by(Operation* op, mlir::SymbolTableCollection& symbols);

/// "FILE:LINE"
std::string place_text(mlir::Location location);

} // namespace fhc
