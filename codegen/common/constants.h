#pragma once

#include "codegen/common/builder.h"

namespace fhc {

/// Gives a pointer to the op's numbers, which are added to the read-only data of the code under construction.
Val address_of_constants(Builder& code, DenseOp op);
/// Does the same for any bytes.
Val address_of_constants(Builder& code, const std::string& bytes);

} // namespace fhc
