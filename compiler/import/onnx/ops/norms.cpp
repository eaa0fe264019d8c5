// Ops that normalise. They are spelt as the DSL's layers are, and so get the same kernels.
#include "compiler/import/onnx/call.h"

namespace fh::onnx {
namespace {

double epsilon_of(const Call& c) { return c.real("epsilon", 1e-5); }

Values batch_normalization(const Call& c) {
  const Layout layout(c[0]);
  const Tensor x = layout.enter(c[0]);
  const int64_t channels = layout.axis(x.axis(1));
  const auto per_channel = [&](const Tensor& vector) {
    return along_axis(convert(vector, x.dtype()), channels, x.rank());
  };
  const double momentum = c.real("momentum", 0.9);
  require(c.flag("spatial", true), "statistics for each position are not supported");
  c.freeze(3);
  c.freeze(4);
  if (!c.flag("training_mode")) {
    const Tensor factor = rsqrt(convert(c[4], x.dtype()) + epsilon_of(c)) * convert(c[1], x.dtype());
    return {layout.leave(((x - per_channel(c[3])) * per_channel(factor)) + per_channel(c[2]))};
  }
  Axes others = detail::axes_between(0, x.rank());
  others.erase(others.begin() + channels);
  const detail::Standardised batch(x, others, epsilon_of(c));
  const auto running = [&](int64_t input, const Tensor& latest) {
    return Value((c[input] * momentum) + (convert(flatten(latest), c[input].dtype()) * (1 - momentum)),
                 c.element(input));
  };
  return {layout.leave((batch.values * per_channel(c[1])) + per_channel(c[2])), running(3, batch.centre),
          running(4, batch.variance)};
}

/// The scale and the bias have a number for each channel, or in opset 18 for each group.
Tensor group_normalization(const Call& c, const Dim& groups) {
  const Layout layout(c[0]);
  const Tensor x = layout.enter(c[0]);
  const int64_t channels = layout.axis(x.axis(1));
  const Tensor apart = unflatten(x, channels, {groups, -1});
  Axes within = detail::axes_between(1, apart.rank());
  within.erase(within.begin() + channels - 1);
  const auto per_channel = [&](int64_t input) {
    return reshape(c[input], joined(Shape{groups, -1}, Shape(x.rank() - 1 - channels, 1)));
  };
  const Tensor values = detail::Standardised(apart, within, epsilon_of(c)).values;
  return layout.leave(reshape((values * per_channel(1)) + per_channel(2), x.shape()));
}

/// Gives the axes from the node's own to the last. Statistics are never taken in less than f32.
Axes trailing_axes(const Call& c) {
  c.ignore({"stash_type"});
  return detail::axes_between(c[0].axis(c.integer("axis", -1)), c[0].rank());
}

Values layer_normalization(const Call& c) {
  const detail::Standardised rows(c[0], trailing_axes(c), epsilon_of(c));
  const Tensor scaled = rows.values * c[1];
  const Element stash = c.element_attribute("stash_type").value_or(Element::f32);
  return {c.has(2) ? scaled + c[2] : scaled, {rows.centre, stash}, {rows.factor, stash}};
}

Value rms_normalization(const Call& c) {
  const Tensor values = c[0] * rsqrt(mean(square(c[0]), trailing_axes(c), keep_axes) + epsilon_of(c));
  return {convert(values, c[1].dtype()) * c[1], c.element(1)};
}

Tensor lp_normalization(const Call& c) {
  const int64_t axis = c.integer("axis", -1);
  const int64_t p = c.integer("p", 2);
  require(p == 1 || p == 2, "its p must be 1 or 2");
  const Tensor norm = p == 1 ? sum(abs(c[0]), axis, keep_axes) : sqrt(sum(square(c[0]), axis, keep_axes));
  return where(norm == 0, 0, c[0] / norm);
}

Tensor mean_variance_normalization(const Call& c) {
  const detail::Standardised all(c[0], c.integers("axes", {0, 2, 3}), 0);
  return (c[0] - all.centre) / (sqrt(all.variance) + 1e-9);
}

Tensor local_response_normalization(const Call& c) {
  const int64_t size = c.integer("size");
  const Tensor x = channels_last(c[0]);
  const Tensor energy = mean(windows(pad(square(x), -1, (size - 1) / 2, size / 2), -1, size), -1);
  return channels_second(x / pow(c.real("bias", 1) + (c.real("alpha", 1e-4) * energy), c.real("beta", 0.75)));
}

} // namespace

Definitions norm_ops() {
  return {
      {"BatchNormalization", batch_normalization},
      {"GroupNormalization",
       [](const Call& c) {
         c.ignore({"stash_type"});
         return group_normalization(c, c.integer("num_groups"));
       }},
      {"InstanceNormalization", [](const Call& c) { return group_normalization(c, c[0].extent(1)); }},
      {"LRN", local_response_normalization},
      {"LayerNormalization", layer_normalization},
      {"LpNormalization", lp_normalization},
      {"MeanVarianceNormalization", mean_variance_normalization},
      {"RMSNormalization", rms_normalization},
  };
}

} // namespace fh::onnx
