// What the element-wise functions and conversions do to one element.
#pragma once

#include "compiler/reference/array.h"

#include <fh/core/function.h>

namespace fhc::reference {

/// Applies any function but `select` to operands of the type `dtype`; a unary one ignores `b`.
/// An f32 result keeps the precision of an f64, and a 16-bit one is rounded.
Number apply(fh::Function function, fh::DType dtype, Number a, Number b);

Number convert(Number x, fh::DType from, fh::DType to);

/// The limits of a float type are its infinities.
Number lowest(fh::DType dtype);
Number highest(fh::DType dtype);

} // namespace fhc::reference
