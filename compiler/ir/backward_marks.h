// An op of a backward pass says so in its location, with the layer whose gradient it helps to take. Locations
// survive the passes, so a profile can tell those kernels from the forward ones of the same source line.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Notes on each op the layer that it belongs to, which is the first name marker that follows it.
void note_layers(EntryOp entry);

/// Marks an op as part of a backward pass. It must have the location of the forward op that it comes from.
void mark_as_backward(Operation* op);

/// Gives a text such as "backward of layers.*.mlp.up", or nothing for a location without a backward op.
std::string describe_backward(mlir::Location location);

} // namespace fhc
