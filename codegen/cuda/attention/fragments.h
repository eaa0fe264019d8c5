// How attention's numbers get into the fragments of `mma`. A word is an i32 that holds two f16, two bf16 or
// one tf32, for which the type is f32. Lane 4 g + t of a warp has parts of the rows g and g + 8.
#pragma once

#include "codegen/cuda/registers.h"

namespace fhc::cuda {

/// A thread's part of a matrix: some values for each of its rows.
using Fragment = SmallVector<Vals, 4>;

/// So that a loop or a branch can carry it.
Vals flattened(ArrayRef<Vals> rows);
Fragment shaped_like(ArrayRef<Vals> rows, ArrayRef<Val> flat);

Index clamp_position(Kernel& kernel, const Index& position, const Index& last);

/// `count` adjacent channels of a head.
struct Run {
  Index first;
  int64_t most_first;
  int64_t count;
};
/// As a vector, with zeros past the head's `width`.
Val read_run(Kernel& kernel, const Run& run, int64_t width,
             function_ref<Val(const Index&, const Lanes&)> read);
/// The reverse, for the channels that exist.
void write_run(Kernel& kernel, const Index& first, Val values, int64_t width,
               function_ref<void(const Index&, Val, const Lanes&)> write);

inline Vals words_in(Val vector) { return lanes_in(reinterpret(vector.builder().ops.getI32Type(), vector)); }
inline int64_t per_word(DType dtype) { return 4 / byte_width(dtype); }
/// The bytes, or else the halves, of two words in turns.
Vals interleaved(Val a, Val b, bool are_bytes = false);

/// How many terms of this type sum to an f32, as nearly as attention needs.
inline int64_t exact_terms(DType dtype) { return dtype == DType::bf16 ? 3 : 2; }
/// The words of each term, from the largest down.
Fragment split_into_terms(DType dtype, Vals values, int64_t terms);

/// f16 has a narrow range, so the largest of some values is brought to this power of two.
inline constexpr int64_t half_top = 14;
/// Divides by a power of two that the lanes from `low` to `high` agree on, and returns it.
Val fit_to_half(Kernel& kernel, Vals& values, int64_t low, int64_t high);

/// The first operand of one step of `mma`, from the words of rows g and g + 8.
inline Vals left_fragment(ArrayRef<Val> upper, ArrayRef<Val> lower, size_t step) {
  return {upper[2 * step], lower[2 * step], upper[(2 * step) + 1], lower[(2 * step) + 1]};
}

/// On tensor cores 0 * NaN is NaN, so a hidden value that is not finite would spread. This makes such
/// elements finite, and returns words that are 0 everywhere else. Their product shows which sums saw one.
Vals take_poison(DType dtype, Vals& words);
inline Val poisoned_by(Val seen, Val sum) {
  return select(ne(seen, 0), std::numeric_limits<double>::quiet_NaN(), sum);
}

/// Loses a NaN, which the exponential of the same score brings back.
Val larger_number(Val a, Val b);
/// By the special function unit: to a few units in the last place where the result is near 1.
Val quick_exp(Val x);

} // namespace fhc::cuda
