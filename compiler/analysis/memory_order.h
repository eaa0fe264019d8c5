// Finds the contiguous axis of each value of a kernel, along which it is cheapest to read. For the transpose
// of an argument f32[64, 32], that is axis 0.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Gives the last axis whose extent is not 1.
std::optional<int64_t> last_long_axis(const Shape& shape);

/// Tells where an axis of the first operand ends up in the result. Of a split axis, this is the innermost
/// part.
std::optional<int64_t> follow_axis(Operation* op, int64_t axis);

/// Whether elements that are adjacent in the result are not so in the operand.
bool is_strided_view(Operation* op);

/// Gives for each value the axis along which the arguments that it is made of lie adjacent in memory. A value
/// that is missing has no such axis, or reads no memory.
DenseMap<Value, int64_t> adjacent_axes(KernelOp kernel);

} // namespace fhc
