// A matmul's kernel on one block's piece of the rows.
#pragma once

#include "codegen/cuda/loop.h"

namespace fhc::cuda {

/// Of a space of the kernel.
using PieceOf = function_ref<Piece(Value)>;

/// For each contraction, this thread's share of its right operand.
using HeldWeights = DenseMap<Operation*, Vals>;

/// Loads a matrix into registers, ahead of a loop that would read it in each turn. Gives nothing unless the
/// piece has few rows and a thread's share takes at most `registers`, from which it then subtracts.
Vals hold_weights(Kernel& kernel, ContractOp op, const Shape& piece, int64_t& registers);

/// Needs a barrier before its shared memory is used again.
void emit_matmul(Kernel& kernel, PieceOf piece_of, const HeldWeights& held);

} // namespace fhc::cuda
