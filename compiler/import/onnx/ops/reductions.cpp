// Ops that combine the elements along axes.
#include "compiler/import/onnx/call.h"

namespace fh::onnx {
namespace {

/// A reducer keeps the axes that it reduces, with an extent of 1.
using Reducer = Tensor (*)(const Tensor& x, const Axes& axes);

Tensor summed(const Tensor& x, const Axes& axes) { return sum(x, axes, keep_axes); }

Tensor averaged(const Tensor& x, const Axes& axes) {
  return mean(is_float(x.dtype()) ? x : convert(x, f64), axes, keep_axes);
}

Tensor largest(const Tensor& x, const Axes& axes) {
  return x.dtype() == boolean ? max(x, axes, keep_axes) > 0 : max(x, axes, keep_axes);
}

Tensor smallest(const Tensor& x, const Axes& axes) {
  return x.dtype() == boolean ? min(x, axes, keep_axes) > 0 : min(x, axes, keep_axes);
}

/// The DSL has no product, so the halves of each axis are multiplied until one element is left.
Tensor multiplied(const Tensor& x, const Axes& axes) {
  Tensor product = x;
  for (const int64_t axis : axes) {
    auto length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(x.extent(axis).max())));
    product = pad(product, axis, 0, length - x.extent(axis), 1);
    for (; length > 1; length /= 2)
      product = slice(product, axis, 0, length / 2) * slice(product, axis, length / 2, length);
  }
  return product;
}

Tensor log_sum_exp(const Tensor& x, const Axes& axes) {
  const Tensor peak = stop_gradient(largest(x, axes));
  const Tensor shift = where(abs(peak) == infinity, 0, peak);
  return shift + log(summed(exp(x - shift), axes));
}

Tensor reduce_over(const Tensor& x, Axes axes, Reducer reducer) {
  const Layout layout(x);
  for (int64_t& axis : axes) axis = layout.axis(axis);
  return layout.leave(reducer(layout.enter(x), axes));
}

Tensor reduce(const Call& c, Reducer reducer) {
  const Axes given = c.integers_or_input("axes", 1);
  const bool takes_all = !c.flag("noop_with_empty_axes") && given.empty();
  const Axes axes = (takes_all ? AxisSet() : AxisSet(given)).of(c[0]);
  Tensor result = reduce_over(c[0], axes, reducer);
  for (size_t i = c.flag("keepdims", true) ? 0 : axes.size(); i > 0; --i)
    result = squeeze(result, axes[i - 1]);
  return wrapped(convert_in_layout(result, held_as(c.element())), c.element());
}

Value place_of_extreme(const Call& c, bool is_maximum) {
  const int64_t axis = c.integer("axis", 0);
  const Reduced reduced = c.flag("keepdims", true) ? keep_axes : Reduced::drop;
  Tensor keys = c.key(0);
  if (!is_maximum) keys = is_real(c.element()) ? -keys : ~keys;
  if (!c.flag("select_last_index")) return {argmax(keys, axis, reduced), Element::i64};
  return {c.model().scalar(keys.extent(axis) - 1) - argmax(reverse(keys, axis), axis, reduced), Element::i64};
}

/// Before opset 13, these ops took all the axes from theirs on as one.
Tensor normalise(const Call& c, Tensor (*along)(const Tensor&, int64_t)) {
  const Tensor x = c[0];
  if (c.opset() >= 13) return along(x, c.integer("axis", -1));
  return reshape(along(flatten(x, c.integer("axis", 1)), -1), x.shape());
}

Tensor hardmax(const Tensor& x, int64_t axis) {
  return convert(positions(x, axis) == argmax(x, axis, keep_axes), x.dtype());
}

Tensor running_product(const Tensor& x, int64_t axis) {
  const Tensor rows = swap_axes(x, 0, axis);
  const Tensor ones =
      broadcast(detail::constant(x.graph(), 1, x.dtype()), subshape(rows.shape(), 1, x.rank()));
  const Step products = scan({ones}, {rows}, [](const Tensors& carried, const Tensors& row) {
    const Tensor product = carried[0] * row[0];
    return Step{{product}, {product}};
  });
  return swap_axes(products.outputs[0], 0, axis);
}

Tensor cumulative(const Call& c, bool multiplies) {
  const int64_t axis = c.constant(1);
  const auto directed = [&](const Tensor& x) { return c.flag("reverse") ? reverse(x, axis) : x; };
  Tensor x = directed(c.bits(0));
  if (c.flag("exclusive")) x = slice(pad(x, axis, 1, 0, multiplies ? 1 : 0), axis, 0, x.extent(axis));
  return wrapped(directed(multiplies ? running_product(x, axis) : cumsum(x, axis)), c.element());
}

Tensor global_pool(const Call& c, Reducer reducer) {
  return reduce_over(c[0], detail::axes_between(2, c[0].rank()), reducer);
}

template <Reducer reducer>
Tensor reduction(const Call& c) {
  return reduce(c, reducer);
}

Tensor sum_of_magnitudes(const Tensor& x, const Axes& axes) { return summed(abs(x), axes); }
Tensor sum_of_squares(const Tensor& x, const Axes& axes) { return summed(square(x), axes); }
Tensor length_of(const Tensor& x, const Axes& axes) { return sqrt(sum_of_squares(x, axes)); }
Tensor log_sum(const Tensor& x, const Axes& axes) { return log(summed(x, axes)); }

} // namespace

Definitions reduction_ops() {
  return {
      {"ArgMax", [](const Call& c) { return place_of_extreme(c, true); }},
      {"ArgMin", [](const Call& c) { return place_of_extreme(c, false); }},
      {"CumProd", [](const Call& c) { return cumulative(c, true); }},
      {"CumSum", [](const Call& c) { return cumulative(c, false); }},
      {"GlobalAveragePool", [](const Call& c) { return global_pool(c, averaged); }},
      {"GlobalMaxPool", [](const Call& c) { return global_pool(c, largest); }},
      {"Hardmax", [](const Call& c) { return normalise(c, hardmax); }},
      {"LogSoftmax",
       [](const Call& c) {
         return normalise(c, [](const Tensor& x, int64_t axis) { return log_softmax(x, axis); });
       }},
      {"ReduceL1", reduction<sum_of_magnitudes>},
      {"ReduceL2", reduction<length_of>},
      {"ReduceLogSum", reduction<log_sum>},
      {"ReduceLogSumExp", reduction<log_sum_exp>},
      {"ReduceMax", reduction<largest>},
      {"ReduceMean", reduction<averaged>},
      {"ReduceMin", reduction<smallest>},
      {"ReduceProd", reduction<multiplied>},
      {"ReduceSum", reduction<summed>},
      {"ReduceSumSquare", reduction<sum_of_squares>},
      {"Softmax",
       [](const Call& c) {
         return normalise(c, [](const Tensor& x, int64_t axis) { return softmax(x, axis); });
       }},
  };
}

} // namespace fh::onnx
