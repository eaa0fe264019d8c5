// A matmul kernel within a vertical fusion, where one block computes it for its own tile of the rows.
#pragma once

#include "codegen/cuda/schedule/fused_product.h"

namespace fhc::cuda {

/// Gives the block's tile of one of the kernel's iteration spaces.
using TileOf = function_ref<Tile(Value)>;

/// For each contraction, this has the part of the right operand that this thread keeps in registers.
using HeldWeights = DenseMap<Operation*, Vals>;

/// The caller must put a barrier before the kernel's shared memory is used again.
void emit_matmul(Kernel& kernel, TileOf tile_for, const HeldWeights& held);

} // namespace fhc::cuda
