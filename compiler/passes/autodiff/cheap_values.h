#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Makes a backward pass compute a result of the `forward` ops again if that is a short function of values
/// which it keeps anyway. The backward pass is the ops between those and `end`.
void recompute_cheap_values(ArrayRef<Operation*> forward, Operation* end);

} // namespace fhc
