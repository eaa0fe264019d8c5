// Turns a model's named values and their gradients into outputs. It works on the graph as the DSL gives it.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Gives the entry an output for each named value, each gradient and each of its own outputs, in the order
/// of a run and named by a fh::host::Label. Returns those. Every `grad` gains the named values as variables.
SmallVector<OutputOp> expose_names(EntryOp entry);

/// Names what `op` reads, as a Label lists it. Gives nothing unless that is a parameter, an input or state of
/// floats.
std::string source_read_by(Operation* op, mlir::SymbolTableCollection& symbols);

/// Gives "FILE:LINE" or "node 'NAME'", or nothing if that is not known.
std::string place_text(mlir::Location location);

} // namespace fhc
