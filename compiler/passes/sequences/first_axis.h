// Gives an op of fixed shapes a new first axis, along which it works on many values at once. This is what JAX
// calls `vmap`.
#pragma once

#include "compiler/ir/dialect.h"

#include <mlir/IR/IRMapping.h>

namespace fhc {

/// Tells whether a value is the same all along the new axis, as a weight is, and so does not gain it.
using IsCommon = function_ref<bool(Value)>;

bool can_gain_first_axis(Operation* op, IsCommon is_common);

/// `copies` has the op's operands, and gains its result.
void clone_with_first_axis(OpBuilder& builder, Operation* op, const Dim& extent, IsCommon is_common,
                           mlir::IRMapping& copies);

} // namespace fhc
