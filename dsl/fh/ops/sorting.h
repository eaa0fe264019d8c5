// Stable sorting, as torch.sort does it with stable=True. NaN is larger than every number, and the two zeros
// are equal. A sort is a `top_k` of the whole axis, so a run-time length costs as much as its upper bound.
#pragma once

#include "fh/ops/reductions.h"

namespace fh {

enum class SortOrder : uint8_t { ascending, descending };

struct SortResult {
  Tensor values;
  Tensor indices; ///< the i32 position that each value had along the axis
};

namespace detail {

/// Returns the positions along the last axis from the largest element to the smallest, the earlier of equal
/// elements first.
constexpr Tensor descending_positions(Tensor keys) {
  const Dim length = keys.extent(-1);
  const int64_t bound = length.max();
  if (keys.dtype() == boolean) keys = convert(keys, i8);
  if (length.is_static()) return top_k(keys, bound).indices;
  // The padding has the lowest value and comes last, so even in a tie it stays behind every real element.
  const int64_t lowest_integer = std::numeric_limits<int64_t>::min() >> (64 - (8 * byte_width(keys.dtype())));
  const Literal lowest = is_float(keys.dtype()) ? Literal(-infinity) : Literal(lowest_integer);
  return slice(top_k(pad(keys, -1, 0, bound - length, lowest), bound).indices, -1, 0, length);
}

} // namespace detail

/// Returns the i32 positions that sort `x` along `axis`. Equal elements keep their order in both directions.
constexpr Tensor argsort(const Operand& x, int64_t axis = -1, SortOrder order = SortOrder::ascending) {
  const Attribution here(x);
  if (x.extent(axis).max() == 0) return broadcast(detail::constant(x.graph(), 0, i32), x.shape());
  const Tensor keys = swap_axes(x, axis, -1);
  if (order == SortOrder::descending) return swap_axes(detail::descending_positions(keys), axis, -1);
  // Reversing before and after keeps ties in order. Negating would misplace NaN and the lowest integer.
  const Tensor from_end = reverse(detail::descending_positions(reverse(keys, -1)), -1);
  return swap_axes(convert(detail::size(x.graph(), x.extent(axis) - 1), i32) - from_end, axis, -1);
}

/// The gradient of each sorted value goes to the element that it came from.
constexpr SortResult sort(const Operand& x, int64_t axis = -1, SortOrder order = SortOrder::ascending) {
  const Attribution here(x);
  const Tensor rows = swap_axes(x, axis, -1);
  const Tensor indices = argsort(rows, -1, order);
  // A gather refuses an empty axis, so one that may be empty gets an element that is never read.
  const Tensor source = x.extent(axis).min() > 0 ? rows : pad(rows, -1, 0, 1);
  const Tensor values = gather(source, indices, -1, x.rank() - 1);
  return {swap_axes(values, axis, -1), swap_axes(indices, axis, -1)};
}

} // namespace fh
