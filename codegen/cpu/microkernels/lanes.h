// In-register transposes of n vectors of n lanes each.
#pragma once

#include "codegen/common/builder.h"

namespace fhc::cpu {

Vals transposed(Vals vectors);

} // namespace fhc::cpu
