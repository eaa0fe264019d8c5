// Reading and writing chosen positions. An index that comes from an entry's input by views, or by arithmetic
// with constants, is checked before the call, which is refused if it is out of range. Any other is clamped.
#pragma once

#include "fh/ops/elementwise.h"

namespace fh {

constexpr Tensor pad(const Operand& x, int64_t axis, const Dim& before, const Dim& after,
                     const Literal& value = 0) {
  const Attribution here(x);
  const auto margin = [&](const Dim& length) {
    return broadcast(detail::constant(x.graph(), value, x.dtype()), x.type().with_extent(axis, length).shape);
  };
  return concat({margin(before), x, margin(after)}, axis);
}

/// Returns `target`, with `patch` written over it from position `start` on. This is done in place if `target`
/// has no later reader.
constexpr Tensor update(const Operand& target, const Tensor& patch, int64_t axis, const Dim& start) {
  const Attribution here(target);
  const int64_t along = target.axis(axis);
  return detail::add_node(target.graph(), "update", rules::update(target.type(), patch.type(), along, start),
                          {target, patch},
                          detail::spell_all("axis = ", along, ", start = ", detail::spell(start)));
}

/// As in NumPy's take, `axis` is replaced by the axes of `indices`. The first `batch_rank` axes of both pair
/// up.
constexpr Tensor gather(const Operand& x, const Tensor& indices, int64_t axis = 0, int64_t batch_rank = 0) {
  const Attribution here(x);
  const Tensor picked = detail::add_node(
      x.graph(), "gather", rules::gather(x.type(), indices.type(), x.axis(axis), batch_rank), {x, indices},
      detail::spell_all("axis = ", x.axis(axis), ", batch_rank = ", batch_rank));
  return detail::with_integers(picked, x.axis(axis), batch_rank);
}

namespace detail {

constexpr Tensor scatter(const Operand& target, const Tensor& indices, const Tensor& updates, int64_t axis,
                         int64_t batch_rank, bool accumulate) {
  const Attribution here(target);
  const int64_t along = target.axis(axis);
  const Type type =
      rules::scatter(target.type(), indices.type(), updates.type(), along, batch_rank, accumulate);
  return add_node(
      target.graph(), "scatter", type, {target, indices, updates},
      detail::spell_all("axis = ", along, ", batch_rank = ", batch_rank, accumulate ? ", accumulate" : ""));
}

/// Returns `length` consecutive positions from `start`, which is clamped so that they all lie inside `x`.
constexpr Tensor run_from(const Tensor& x, int64_t axis, const Tensor& start, const Dim& length) {
  require(start.rank() == 0 && is_integer(start.dtype()), "a start must be one integer, but is ",
          start.type());
  require(rules::may_fit(length, x.extent(axis)), length, " positions exceed axis ", axis, " of ", x.type());
  const Tensor first = clamp(convert(start, i64), 0, size(x.graph(), x.extent(axis) - length));
  return convert(first, i32) + iota(x.graph(), length);
}

} // namespace detail

/// Adds `updates` at the places that `gather` would read. Repeated indices all count. The sums of a 16-bit
/// target are taken in f32.
constexpr Tensor scatter_add(const Operand& target, const Tensor& indices, const Tensor& updates,
                             int64_t axis = 0, int64_t batch_rank = 0) {
  const Attribution here(target);
  return detail::scatter(target, indices, updates, axis, batch_rank, true);
}

/// Writes `updates` at the places that `gather` would read. Of repeated indices the last wins.
constexpr Tensor scatter(const Operand& target, const Tensor& indices, const Tensor& updates,
                         int64_t axis = 0, int64_t batch_rank = 0) {
  return detail::scatter(target, indices, updates, axis, batch_rank, false);
}

/// Takes a slice whose start is a tensor, and so can be computed.
constexpr Tensor dynamic_slice(const Operand& x, int64_t axis, const Tensor& start, const Dim& length) {
  const Attribution here(x);
  return gather(x, detail::run_from(x, axis, start, length), axis);
}

/// Makes an update whose start is a tensor, and so can be computed.
constexpr Tensor dynamic_update(const Operand& target, const Tensor& patch, int64_t axis,
                                const Tensor& start) {
  const Attribution here(target);
  return scatter(target, detail::run_from(target, axis, start, patch.extent(axis)), patch, axis);
}

} // namespace fh
