// A matmul's kernel on one block's piece of the rows.
#pragma once

#include "codegen/cuda/schedule/fused_product.h"

namespace fhc::cuda {

/// Of a space of the kernel.
using TileOf = function_ref<Tile(Value)>;

/// For each contraction, this thread's share of its right operand.
using HeldWeights = DenseMap<Operation*, Vals>;

/// Needs a barrier before its shared memory is used again.
void emit_matmul(Kernel& kernel, TileOf tile_for, const HeldWeights& held);

} // namespace fhc::cuda
