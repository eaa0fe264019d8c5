// Element types in registers. A 16-bit float is held as the f32 of the same value, and a bool as an i1.
#pragma once

#include "codegen/common/builder.h"

namespace fhc {

mlir::Type register_type(Builder& code, DType dtype);
mlir::Type memory_type(Builder& code, DType dtype);
Val from_memory(Val bits, DType dtype);
Val to_memory(Val value, DType dtype);

/// `number` is the attribute of an fh.constant.
Val constant_of(Builder& code, mlir::Attribute number, DType dtype);
Val convert(Val value, DType from, DType to);
/// `dtype` is the result's.
Val apply(Function function, ArrayRef<Val> operands, DType dtype);
/// What a reduction with `function` starts from.
Val identity_of(Builder& code, Function function, DType dtype);

} // namespace fhc
