#pragma once

#include "compiler/ir/build.h"

namespace fhc {

/// Gives the gradient of the stack from which `gather` picks matrices, if the gradient `g` of those is a
/// contraction and there are many more of them than the stack has. Otherwise gives null.
Value sum_by_expert(GraphBuilder& graph, GatherOp gather, Value g);

} // namespace fhc
