// Views, and the other ops that move elements.
#include "tests/random/moves.h"

namespace fh::test {
namespace {

Shape without(const Tensor& x, int64_t axis) { return x.type().with_extent(axis, 1).shape; }

Tensor transposed(Draft& draft, Tensor x) {
  x = draft.with_rank(x, 2);
  const Axes order = draft.order_of(x.rank());
  return std::ranges::is_sorted(order) ? swap_axes(x, -1, -2) : transpose(x, order);
}

Tensor reshaped(Draft& draft, Tensor x) {
  if (x.rank() < 2 || draft.one_in(3)) return draft.with_rank(x, x.rank() + 1, rules::max_rank);
  if (!draft.one_in(2)) {
    const int64_t first = draft.below(x.rank() - 1);
    return flatten(x, first, first + 1 + draft.below(x.rank() - 1 - first));
  }
  Shape shape;
  for (const int64_t axis : draft.order_of(x.rank())) shape.push_back(x.extent(axis));
  return reshape(x, shape);
}

Tensor repeated(Draft& draft, Tensor x) {
  const int64_t axis = draft.below(x.rank() + 1);
  return draft.resized(unsqueeze(x, axis), axis, draft.extent(x.shape()));
}

Tensor sliced(Draft& draft, Tensor x) {
  x = draft.with_rank(x, 1);
  const int64_t axis = draft.axis_of(x);
  const Dim length = x.extent(axis);
  const int64_t way = draft.below(6);
  if (way == 0) return reverse(x, axis);
  if (way == 1) return draft.resized(x, axis, draft.extent(without(x, axis)));
  if (length.min() <= 0) return slice(x, axis, 0, length, 2);
  if (way == 2) return at(x, axis, draft.one_of<Dim>({0, length - 1, length.min() / 2}));
  const int64_t begin = draft.below(length.min());
  const int64_t margin = draft.below(length.min() - begin);
  return slice(x, axis, begin, length - margin, draft.one_of({1, 1, 2, 3}));
}

/// Splits an axis in two and combines the halves, as RoPE and gated layers do. A matmul that fuses this must
/// hold both halves in one tile.
Tensor halves(Draft& draft, Tensor x) {
  x = draft.with_rank(draft.as_float(x), 1);
  const int64_t axis = draft.one_in(3) ? draft.axis_of(x) : x.rank() - 1;
  const Dim half = x.extent(axis) / 2;
  require(half.min() > 0, "the axis is too short");
  const bool alternates = draft.one_in(2);
  const Tensor first = alternates ? slice(x, axis, 0, half * 2, 2) : slice(x, axis, 0, half);
  const Tensor second = alternates ? slice(x, axis, 1, half * 2, 2) : slice(x, axis, half, half * 2);
  if (!draft.one_in(2)) return first * sigmoid(second);
  return alternates ? flatten(stack({-second, first}, axis + 1), axis, axis + 1)
                    : concat({-second, first}, axis);
}

Tensor windowed(Draft& draft, Tensor x) {
  x = draft.with_rank(x, 1);
  const int64_t axis = draft.axis_of(x);
  const int64_t size = 1 + draft.below(4);
  const int64_t dilation = draft.one_of({1, 1, 2, 3});
  // Some calls may have no window at all.
  const int64_t lacking = ((size - 1) * dilation) + (draft.one_in(4) ? 0 : 1) - x.extent(axis).min();
  if (lacking > 0 || draft.one_in(3)) x = pad(x, axis, std::max<int64_t>(lacking, 1), draft.below(2));
  x = windows(x, axis, size, draft.one_of({1, 1, 2, 3}), dilation);
  if (!draft.one_in(2)) return x;
  return draft.one_in(2) ? max(x, -1) : sum(x, -1);
}

Tensor joined_up(Draft& draft, Tensor x) {
  if (x.rank() == 0 || draft.one_in(4)) {
    const Tensor other = draft.operand(x.type());
    return stack({x, other}, draft.below(x.rank() + 1));
  }
  const int64_t axis = draft.axis_of(x);
  Tensors parts = {x};
  for (int64_t more = draft.one_of({1, 1, 2, 3}); more > 0; --more) {
    const Dim length = draft.one_in(3) ? x.extent(axis) : draft.extent(joined(without(x, axis), {2}));
    const Tensor part = draft.operand(x.type().with_extent(axis, length));
    parts.insert(parts.end() - draft.below(2), part);
  }
  return concat(parts, axis);
}

/// A length that fits into `room` at every size.
Dim part_of(Draft& draft, const Dim& room) {
  const Dim wanted = draft.one_of<Dim>({1, 1 + draft.below(room.min()), draft.tokens, room - 1, room});
  return (room - wanted).min() >= 0 && wanted.min() >= 0 ? wanted : Dim(room.min());
}

Tensor updated(Draft& draft, Tensor x) {
  x = draft.with_rank(x, 1);
  const int64_t axis = draft.axis_of(x);
  if (draft.one_in(3)) {
    const Dim start = draft.one_of<Dim>({0, 3, draft.past});
    const Type target = x.type().with_extent(axis, (start + x.extent(axis)).max() + draft.below(3));
    draft.require_modest(target);
    return update(draft.operand(target), x, axis, start);
  }
  const Dim length = part_of(draft, x.extent(axis));
  const Dim slack = x.extent(axis) - length;
  const Tensor patch = draft.operand(x.type().with_extent(axis, length));
  return update(x, patch, axis, draft.one_of<Dim>({0, slack, slack.min() / 2}));
}

Tensor indexed(Draft& draft, Tensor x) {
  x = draft.with_rank(x, 1);
  const int64_t axis = draft.axis_of(x);
  const int64_t batch_rank = draft.below(axis + 1);
  Shape shape = subshape(x.shape(), 0, batch_rank);
  Shape beside = without(x, axis);
  for (int64_t more = draft.one_of({1, 1, 1, 0, 2}); more > 0; --more) {
    shape.push_back(draft.extent(beside));
    beside.push_back(shape.back());
  }
  const Tensor indices = draft.indices(shape, x.extent(axis));
  const Tensor picked = gather(x, indices, axis, batch_rank);
  if (!draft.one_in(2)) return picked;
  const Tensor updates = draft.operand(picked.type());
  const bool adds = x.dtype() != boolean && draft.one_in(2);
  return (adds ? scatter_add : scatter)(x, indices, updates, axis, batch_rank);
}

Tensor from_computed_start(Draft& draft, Tensor x) {
  x = draft.with_rank(x, 1);
  const int64_t axis = draft.axis_of(x);
  require(x.extent(axis).min() > 0, "the axis may be empty");
  const Dim length = part_of(draft, x.extent(axis));
  const Tensor start = draft.operand({draft.one_of({i32, i64, i8}), {}}) % 7;
  if (!draft.one_in(2)) return dynamic_slice(x, axis, start, length);
  return dynamic_update(x, draft.operand(x.type().with_extent(axis, length)), axis, start);
}

} // namespace

KindsOfMove view_moves() {
  return {{5, transposed}, {5, reshaped},  {2, repeated}, {6, sliced},  {2, halves},
          {3, windowed},   {4, joined_up}, {3, updated},  {5, indexed}, {1, from_computed_start}};
}

} // namespace fh::test
