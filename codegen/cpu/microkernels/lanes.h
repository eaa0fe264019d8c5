// In-register transposes and horizontal sums of n vectors of n lanes each.
#pragma once

#include "codegen/common/builder.h"

namespace fhc::cpu {

Vals transposed(Vals vectors);

/// Lane i of the result is the sum of the lanes of vector i.
Val sum_each(Vals vectors);

} // namespace fhc::cpu
