#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Has a backward pass compute those of the `forward` ops' results again that are short functions of values
/// which it keeps anyway. The backward pass is the ops between those and `end`.
void recompute_cheap_values(ArrayRef<Operation*> forward, Operation* end);

} // namespace fhc
