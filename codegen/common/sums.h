// Blocked summation with a compensated (Kahan) total, which keeps a long sum as accurate as a short one.
//
// A running f32 sum of a million numbers near 1000 is 1% off, because each addition rounds at the size of the
// total. So a long loop is cut into blocks, each of which is summed by itself, and the blocks' sums are added
// by Kahan's method. The error is then that of one block at any length. The blocks follow from the bounds of
// the shapes alone, so the bits do not depend on the threads. A short sum remains one plain loop.
#pragma once

#include "codegen/common/builder.h"

namespace fhc {

/// A running sum of this many equal numbers, which is the worst case, is off by up to 4 parts in a million.
inline constexpr int64_t max_plain_terms = 256;
inline constexpr int64_t terms_in_block = 32;

/// Gives the iterations in a block of a loop that reduces for `op`, or 0 if it needs no blocks. `iterations`
/// bounds the loop's trip count, and each iteration adds `terms` numbers to its total, one after the other.
int64_t iterations_in_block(ReduceOp op, int64_t iterations, int64_t terms = 1);

/// A contraction's blocks are longer than a reduction's, because it has many totals to update after each.
inline constexpr int64_t products_in_block = 256;

struct Compensated {
  Val total;
  Val remainder; ///< what rounding has left out of the total, to be added with the next part
};

/// `part` is in the register type of `dtype`, and the total is rounded to `dtype`.
Compensated add_compensated(Val total, Val part, DType dtype);

/// `Builder::loop`, for a body that only adds to the first `sums` of the carried values. It runs in blocks of
/// `block` iterations, or plainly if that is 0.
Vals loop_in_blocks(Val begin, Val end, Operand step, int64_t block, const Vals& carried, size_t sums,
                    function_ref<Vals(Val, const Vals&)> body);

} // namespace fhc
