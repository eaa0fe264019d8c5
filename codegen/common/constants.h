#pragma once

#include "codegen/common/builder.h"

namespace fhc {

/// Gives a pointer to the op's numbers, which are added to the read-only data of the code under construction.
Val address_of_constants(Builder& code, DenseOp op);

} // namespace fhc
