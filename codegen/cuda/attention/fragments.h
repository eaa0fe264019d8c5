// Helpers that put attention's operands into the register fragments of `mma`.
//
// A word is an i32 that holds two f16, two bf16, or one tf32, whose `DType` is f32. Lane 4 g + t of a warp
// holds parts of rows g and g + 8. To keep f32's precision a value is split into terms: in f16, x is the sum
// of hi = round(x) and lo = round(x - hi), and each term gets its own `mma`.
#pragma once

#include "codegen/cuda/registers.h"

namespace fhc::cuda {

/// A thread's part of a matrix: some values for each of its rows.
using Fragment = SmallVector<Vals, 4>;

/// These convert a fragment to a flat list and back, so that a loop or a branch can carry it.
Vals flattened(ArrayRef<Vals> rows);
Fragment shaped_like(ArrayRef<Vals> rows, ArrayRef<Val> flat);

Index clamp_position(Kernel& kernel, const Index& position, const Index& last);

/// A run is `count` adjacent channels of a head. `most_first` bounds `first`.
struct Run {
  Index first;
  int64_t most_first;
  int64_t count;
};
/// Reads a run as a vector, with zeros past the head's `width`.
Val read_run(Kernel& kernel, const Run& run, int64_t width,
             function_ref<Val(const Index&, const Lanes&)> read);
/// Writes those channels of a run that lie within `width`.
void write_run(Kernel& kernel, const Index& first, Val values, int64_t width,
               function_ref<void(const Index&, Val, const Lanes&)> write);

inline Vals words_in(Val vector) { return lanes_in(reinterpret(vector.builder().ops.getI32Type(), vector)); }
inline int64_t per_word(DType dtype) { return 4 / byte_width(dtype); }
/// Interleaves the bytes, or else the 16-bit halves, of two words.
Vals interleaved(Val a, Val b, bool are_bytes = false);

/// This many terms of the type add up to an f32, as nearly as attention needs.
inline int64_t exact_terms(DType dtype) { return dtype == DType::bf16 ? 3 : 2; }
/// Splits values into terms, and returns the words of each term from the largest down.
Fragment split_into_terms(DType dtype, Vals values, int64_t terms);

/// f16 has a narrow range, so values are scaled until the largest has this exponent.
inline constexpr int64_t half_top = 14;
/// Divides the values by a power of two that brings them into f16's range, and returns it. Lanes whose
/// numbers differ only in the bits from `low` up to `high` use the same power.
Val fit_to_half(Kernel& kernel, Vals& values, int64_t low, int64_t high);

/// Assembles the first operand of one `mma` from the words of rows g and g + 8.
inline Vals left_fragment(ArrayRef<Val> upper, ArrayRef<Val> lower, size_t step) {
  return {upper[2 * step], lower[2 * step], upper[(2 * step) + 1], lower[(2 * step) + 1]};
}

/// Poison is an element that is infinite or NaN. On tensor cores 0 * NaN is NaN, so poison at a masked key
/// would reach the result. This makes such elements finite, and returns marks that are nonzero only where
/// they were. The product of the marks with the weights shows which sums must become NaN.
Vals take_poison(DType dtype, Vals& words);
inline Val poisoned_by(Val seen, Val sum) {
  return select(ne(seen, 0), std::numeric_limits<double>::quiet_NaN(), sum);
}

/// This maximum ignores a NaN. That is safe, since the exponential of the same score brings the NaN back.
Val larger_number(Val a, Val b);
/// Computes exp on the special function unit, to a few units in the last place where the result is near 1.
Val quick_exp(Val x);

} // namespace fhc::cuda
