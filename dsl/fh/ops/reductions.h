// Ops that combine the elements along an axis. 16-bit floats are widened to f32 first, and bool to i32.
// Sums of i8 and bool are i32, or i64 where the bounds of their sizes would let an i32 overflow.
#pragma once

#include "fh/ops/indexing.h"

namespace fh {

/// Whether a reduced axis is dropped, or kept with an extent of 1 so that the result broadcasts.
enum class Reduced : uint8_t { drop, keep };
inline constexpr Reduced keep_axes = Reduced::keep;

/// Names one axis or a list of them. By default it names all.
class AxisSet {
public:
  [[gnu::always_inline]] constexpr AxisSet() = default;
  constexpr AxisSet(int64_t axis) : all_(false), axes_(1, axis) {}
  constexpr AxisSet(std::initializer_list<int64_t> axes) : all_(false), axes_(axes) {}
  constexpr AxisSet(Axes axes) : all_(false), axes_(std::move(axes)) {}

  constexpr Axes of(const Tensor& x) const {
    Axes axes;
    for (int64_t axis = 0; all_ && axis < x.rank(); ++axis) axes.push_back(axis);
    for (const int64_t axis : axes_) axes.push_back(x.axis(axis));
    std::sort(axes.begin(), axes.end());
    return axes;
  }

private:
  bool all_ = true;
  Axes axes_;
};

namespace detail {

constexpr Tensor summable(const Tensor& x) {
  return convert(x, x.dtype() == boolean ? i32 : widened(x.dtype()));
}

/// Converts `x` to the type in which it is added up along `axes`.
constexpr Tensor addends(const Tensor& x, const Axes& axes) {
  if (x.dtype() != i8 && x.dtype() != boolean) return summable(x);
  Dim count = 1;
  for (const int64_t axis : axes) count = count * x.extent(axis);
  const int64_t largest = x.dtype() == i8 ? 128 : 1;
  return convert(x, count.max() <= std::numeric_limits<int32_t>::max() / largest ? i32 : i64);
}

constexpr Tensor reduce(Function function, const Tensor& x, const AxisSet& over, Reduced reduced) {
  const Axes axes = over.of(x);
  const Tensor input = function == Function::add ? addends(x, axes) : summable(x);
  Tensor result = add_node(x.graph(), "reduce", rules::reduce(function, input.type(), axes), {input},
                           detail::spell_all("axes = ", spell(axes)), detail::quoted(info(function).name));
  for (size_t i = axes.size(); reduced == Reduced::drop && i > 0; --i) result = squeeze(result, axes[i - 1]);
  return result;
}

} // namespace detail

constexpr Tensor sum(const Operand& x, const AxisSet& axes = {}, Reduced reduced = Reduced::drop) {
  const Attribution here(x);
  return detail::reduce(Function::add, x, axes, reduced);
}

constexpr Tensor max(const Operand& x, const AxisSet& axes = {}, Reduced reduced = Reduced::drop) {
  const Attribution here(x);
  return detail::reduce(Function::max, x, axes, reduced);
}

constexpr Tensor min(const Operand& x, const AxisSet& axes = {}, Reduced reduced = Reduced::drop) {
  const Attribution here(x);
  return detail::reduce(Function::min, x, axes, reduced);
}

constexpr Tensor mean(const Operand& x, const AxisSet& axes = {}, Reduced reduced = Reduced::drop) {
  const Attribution here(x);
  const Tensor total = sum(convert(x, is_float(x.dtype()) ? x.dtype() : f32), axes, reduced);
  Dim count = 1;
  for (const int64_t axis : axes.of(x)) count = count * x.extent(axis);
  return total / convert(detail::size(x.graph(), count), total.dtype());
}

/// Returns the first position of the maximum, as i32. NaN counts as the maximum.
constexpr Tensor argmax(const Operand& x, int64_t axis = -1, Reduced reduced = Reduced::drop) {
  const Attribution here(x);
  const Tensor values = detail::summable(x);
  const Tensor is_maximum = (values == max(values, axis, keep_axes)) | is_nan(values);
  return min(where(is_maximum, positions(x, axis), rules::max_extent), axis, reduced);
}

constexpr Tensor cumsum(const Operand& x, int64_t axis) {
  const Attribution here(x);
  const Tensor input = detail::addends(x, {x.axis(axis)});
  return detail::add_node(x.graph(), "cumsum", rules::cumsum(input.type(), x.axis(axis)), {input},
                          detail::spell_all("axis = ", x.axis(axis)));
}

struct TopK {
  Tensor values;
  Tensor indices;
};

/// Returns the k largest elements of the last axis, largest first.
constexpr TopK top_k(const Operand& x, int64_t k) {
  const Attribution here(x);
  const Tensor indices = detail::add_node(x.graph(), "top_k", rules::top_k(x.type(), k), {x});
  return {gather(x, indices, -1, x.rank() - 1), indices};
}

constexpr Tensor softmax(const Operand& x, int64_t axis = -1) {
  const Attribution here(x);
  const Tensor scores = detail::summable(x);
  const Tensor weights = exp(scores - stop_gradient(max(scores, axis, keep_axes)));
  return weights / sum(weights, axis, keep_axes);
}

constexpr Tensor log_softmax(const Operand& x, int64_t axis = -1) {
  const Attribution here(x);
  const Tensor scores = detail::summable(x);
  const Tensor shifted = scores - stop_gradient(max(scores, axis, keep_axes));
  return shifted - log(sum(exp(shifted), axis, keep_axes));
}

} // namespace fh
