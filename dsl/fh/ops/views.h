// Ops that rearrange elements. The compiler turns them into index arithmetic, so they move no data.
#pragma once

#include "fh/core/graph.h"
#include "fh/core/sizes.h"

namespace fh {

constexpr Tensor broadcast(const Operand& x, const Shape& shape) {
  const Attribution here(x);
  if (x.shape() == shape) return x;
  return detail::add_node(x.graph(), "broadcast", rules::broadcast(x.type(), shape), {x});
}

namespace detail {

/// Replaces the -1 in `shape` by the extent that gives it as many elements as `input` has.
constexpr Shape with_inferred_extent(const Type& input, Shape shape) {
  require(std::count(shape.begin(), shape.end(), Dim(-1)) == 1, "reshape: the shape ", shape,
          " has more than one -1");
  Dim extent;
  require(divide_exactly(element_count(input.shape), element_count(shape) * -1, extent),
          "reshape: cannot infer the -1 in ", shape, " from ", input,
          "; the other extents must not be 0, and must divide its number of elements at every size");
  *std::find(shape.begin(), shape.end(), Dim(-1)) = extent;
  return shape;
}

} // namespace detail

/// One extent may be -1, and is then inferred from the others.
constexpr Tensor reshape(const Operand& x, const Shape& shape) {
  const Attribution here(x);
  for (const Dim& extent : shape)
    if (extent.constant() == -1 && extent.is_static())
      return reshape(x, detail::with_inferred_extent(x.type(), shape));
  if (x.shape() == shape) return x;
  return detail::add_node(x.graph(), "reshape", rules::reshape(x.type(), shape), {x});
}

/// Merges the axes from `first` to `last`, both included.
constexpr Tensor flatten(const Operand& x, int64_t first = 0, int64_t last = -1) {
  const Attribution here(x);
  const Shape& shape = x.shape();
  const int64_t begin = x.axis(first);
  const int64_t end = x.axis(last) + 1;
  require(begin < end, "flatten: axis ", first, " of ", x.type(), " comes after axis ", last);
  const Shape front = joined(subshape(shape, 0, begin), {element_count(subshape(shape, begin, end))});
  return reshape(x, joined(front, subshape(shape, end, x.rank())));
}

/// Splits one axis into several, of which one may be given as -1.
constexpr Tensor unflatten(const Operand& x, int64_t axis, const Shape& extents) {
  const Attribution here(x);
  const Shape front = joined(subshape(x.shape(), 0, x.axis(axis)), extents);
  return reshape(x, joined(front, subshape(x.shape(), x.axis(axis) + 1, x.rank())));
}

/// Inserts an axis of extent 1, which becomes axis `axis` of the result.
constexpr Tensor unsqueeze(const Operand& x, int64_t axis) {
  const Attribution here(x);
  const int64_t place = axis < 0 ? axis + x.rank() + 1 : axis;
  require(place >= 0 && place <= x.rank(), "unsqueeze: cannot insert axis ", axis, " into ", x.type());
  Shape shape = x.shape();
  shape.insert(shape.begin() + place, Dim(1));
  return reshape(x, shape);
}

constexpr Tensor squeeze(const Operand& x, int64_t axis) {
  const Attribution here(x);
  require(x.extent(axis) == 1, "squeeze: axis ", axis, " of ", x.type(), " is not of extent 1");
  return unflatten(x, axis, {});
}

/// Axis i of the result is axis `order[i]` of `x`.
constexpr Tensor transpose(const Operand& x, Axes order) {
  const Attribution here(x);
  for (int64_t& axis : order) axis = x.axis(axis);
  const Type type = rules::transpose(x.type(), order);
  if (std::is_sorted(order.begin(), order.end())) return x;
  const Tensor moved = detail::add_node(x.graph(), "transpose", type, {x},
                                        detail::spell_all("permutation = ", detail::spell(order)));
  if (!std::is_constant_evaluated())
    for (const int64_t axis : order) detail::with_integers(moved, axis);
  return moved;
}

constexpr Tensor swap_axes(const Operand& x, int64_t first, int64_t second) {
  const Attribution here(x);
  Axes order;
  for (int64_t axis = 0; axis < x.rank(); ++axis) order.push_back(axis);
  std::swap(order[x.axis(first)], order[x.axis(second)]);
  return transpose(x, order);
}

namespace detail {

constexpr Dim from_start(const Tensor& x, int64_t axis, const Dim& position) {
  if (position.is_static() && position.constant() < 0) return x.extent(axis) + position;
  return position;
}

constexpr Tensor strided(const Tensor& x, int64_t axis, const Dim& start, const Dim& length, int64_t step) {
  const Tensor part =
      add_node(x.graph(), "slice", rules::slice(x.type(), axis, start, length, step), {x},
               detail::spell_all("axis = ", axis, ", start = ", spell(start), ", step = ", step));
  return with_integers(part, axis, start, step);
}

} // namespace detail

/// Takes the positions begin, begin + step, ... below `end`. A negative constant counts from the axis's end.
constexpr Tensor slice(const Operand& x, int64_t axis, const Dim& begin, const Dim& end, int64_t step = 1) {
  const Attribution here(x);
  require(step > 0, "slice: the step must be positive; see reverse");
  const Dim start = detail::from_start(x, axis, begin);
  return detail::strided(x, x.axis(axis), start, ceil_div(detail::from_start(x, axis, end) - start, step),
                         step);
}

/// Takes one position of an axis, and drops that axis.
constexpr Tensor at(const Operand& x, int64_t axis, const Dim& position) {
  const Attribution here(x);
  return squeeze(detail::strided(x, x.axis(axis), detail::from_start(x, axis, position), 1, 1), axis);
}

/// Cuts `x` into consecutive slices of the given lengths, which must cover the axis.
constexpr List<Tensor> split(const Operand& x, int64_t axis, const Shape& lengths) {
  const Attribution here(x);
  List<Tensor> parts;
  Dim begin = 0;
  for (const Dim& length : lengths) {
    parts.push_back(detail::strided(x, x.axis(axis), begin, length, 1));
    begin = begin + length;
  }
  require(begin == x.extent(axis), "split: ", lengths, " do not add up to axis ", axis, " of ", x.type());
  return parts;
}

constexpr Tensor reverse(const Operand& x, int64_t axis) {
  const Attribution here(x);
  return detail::strided(x, x.axis(axis), x.extent(axis) - 1, x.extent(axis), -1);
}

/// Takes sliding windows, as PyTorch's unfold does: `axis` counts the windows, and a new last axis runs
/// within one.
constexpr Tensor windows(const Operand& x, int64_t axis, int64_t size, int64_t stride = 1,
                         int64_t dilation = 1) {
  const Attribution here(x);
  return detail::add_node(x.graph(), "window", rules::window(x.type(), x.axis(axis), size, stride, dilation),
                          {x},
                          detail::spell_all("axis = ", x.axis(axis), ", size = ", size, ", stride = ", stride,
                                            ", dilation = ", dilation));
}

constexpr Tensor concat(const List<Tensor>& parts, int64_t axis, Site site = Site::current()) {
  require_at(site, !parts.empty(), "concat: needs at least one tensor");
  const Attribution here(Operand(parts[0], site));
  const int64_t along = parts[0].axis(axis);
  const Tensor whole =
      detail::add_node(parts[0].graph(), "concat", rules::concat(detail::types_of(parts), along), parts,
                       detail::spell_all("axis = ", along));
  return detail::with_integers(whole, along);
}

/// Joins tensors of one shape along a new axis.
constexpr Tensor stack(List<Tensor> parts, int64_t axis, Site site = Site::current()) {
  require_at(site, !parts.empty(), "stack: needs at least one tensor");
  const Attribution here(Operand(parts[0], site));
  for (Tensor& part : parts) part = unsqueeze(part, axis);
  return concat(parts, axis);
}

} // namespace fh
