// Resizing signals [batch, axes..., channels], one axis after the other. Each new position is a weighted sum
// of a few old ones, which a gather picks.
#pragma once

#include "fh/ops/reductions.h"

namespace fh {

/// These are the modes of PyTorch's `interpolate`. `area` is adaptive average pooling.
enum class Interpolation : uint8_t { nearest, linear, cubic, area };

struct Resizing {
  Interpolation mode = Interpolation::linear;
  /// With this, the first and last positions keep their values. Otherwise the outer edges stay in place.
  bool aligns_corners = false;
  /// With this, a linear or cubic filter widens as the signal shrinks, as it does in Pillow.
  bool antialiases = false;
};

namespace detail {

constexpr Tensor real_size(const Tensor& x, const Dim& extent) {
  return convert(size(x.graph(), extent), f64);
}

/// Says which old positions each new one is made of. Both tensors are [new positions, taps].
struct Taps {
  /// Places that lie outside the axis of `x` are moved to its ends.
  constexpr Taps(const Tensor& x, int64_t axis, const Tensor& real_places, const Tensor& weights)
      : places(convert(clamp(real_places, 0, real_size(x, x.extent(axis) - 1)), i32)), weights(weights) {}

  Tensor places;
  Tensor weights;
};

/// `picked` is what the places gather along `axis`.
constexpr Tensor weighted_sum(const Tensor& picked, int64_t axis, const Taps& taps) {
  const Tensor values = convert(picked, is_float(picked.dtype()) ? widened(picked.dtype()) : f32);
  const Shape aligned = joined(taps.weights.shape(), Shape(picked.rank() - axis - 2, 1));
  const Tensor factors = reshape(convert(taps.weights, values.dtype()), aligned);
  // A tap without weight must not spread an infinity that it holds.
  return sum(where(factors == 0, 0, values * factors), axis + 1);
}

/// The cubic filter is that of Keys, whose slope at a distance of 1 is `slope`.
constexpr Tensor filter_weights(const Tensor& offsets, Interpolation mode, double slope) {
  const Tensor d = abs(offsets);
  if (mode == Interpolation::linear) return maximum(1 - d, 0);
  const Tensor near = ((((slope + 2) * d) - (slope + 3)) * d * d) + 1;
  return where(d < 1, near, where(d < 2, (((((d - 5) * d) + 8) * d) - 4) * slope, 0));
}

/// Gives the f64 numbers 0, 1, ... as a column.
constexpr Tensor real_positions(Graph& graph, const Dim& count) {
  return unsqueeze(convert(iota(graph, count), f64), 1);
}

/// Gives the taps of `count` positions, from `first` on, of an axis that is resized to `length`. These two
/// are f64 numbers, and `length` is at least `count`.
constexpr Taps antialiasing_taps(const Tensor& x, int64_t axis, const Tensor& length, const Tensor& first,
                                 int64_t count, Interpolation mode) {
  const int64_t radius = mode == Interpolation::linear ? 1 : 2;
  const Tensor old_length = real_size(x, x.extent(axis));
  const Tensor scale = old_length / length;
  const Tensor width = maximum(scale, 1);
  const Tensor centres = (real_positions(x.graph(), count) + first + 0.5) * scale;
  const Dim taps = (2 * radius * ceil_div(x.extent(axis), count)) + 1;
  const Tensor places = floor(centres - (radius * width) + 0.5) + convert(iota(x.graph(), taps), f64);
  const Tensor weights = where((places >= 0) & (places < old_length),
                               filter_weights((places + 0.5 - centres) / width, mode, -0.5), 0);
  return {x, axis, places, weights / sum(weights, 1, keep_axes)};
}

constexpr Tensor resized_axis(const Tensor& x, int64_t axis, const Dim& count, const Resizing& options) {
  Graph& graph = x.graph();
  const Tensor from = real_size(x, x.extent(axis));
  const Tensor to = real_size(x, count);
  const auto filtered = [&](const Taps& taps) {
    return weighted_sum(gather(x, taps.places, axis), axis, taps);
  };
  if (options.antialiases)
    return filtered(antialiasing_taps(x, axis, to, constant(graph, 0, f64), count.value(), options.mode));
  const Tensor positions = real_positions(graph, count);
  const Tensor starts = floor(positions * from / to);
  if (options.mode == Interpolation::nearest) return gather(x, convert(squeeze(starts, 1), i32), axis);
  if (options.mode == Interpolation::area) {
    const Tensor ends = -floor(-(positions + 1) * from / to);
    const Tensor places = starts + convert(iota(graph, ceil_div(x.extent(axis), count.value()) + 1), f64);
    return filtered({x, axis, places, where(places < ends, 1 / (ends - starts), 0)});
  }
  const int64_t radius = options.mode == Interpolation::linear ? 1 : 2;
  Tensor centres = ((positions + 0.5) * from / to) - 0.5;
  if (options.aligns_corners) centres = positions * (from - 1) / maximum(to - 1, 1);
  const Tensor places = floor(centres) + convert(iota(graph, 2 * radius) - (radius - 1), f64);
  return filtered({x, axis, places, filter_weights(places - centres, options.mode, -0.75)});
}

} // namespace detail

/// Gives the axes between the batch and the channels these extents. For `area` and for antialiasing they must
/// be fixed.
constexpr Tensor resize(const Operand& x, const Shape& extents, const Resizing& options = {}) {
  const Attribution here(x);
  require(std::ssize(extents) == x.rank() - 2, "resize: ", extents,
          " is not an extent for each axis between the batch and the channels of ", x.type());
  const bool filters = options.mode == Interpolation::linear || options.mode == Interpolation::cubic;
  require(filters || !(options.aligns_corners || options.antialiases),
          "resize: only a linear or cubic filter can align corners or antialias");
  require(!(options.aligns_corners && options.antialiases),
          "resize: cannot both align corners and antialias");
  Tensor y = x;
  for (int64_t axis = std::ssize(extents); axis > 0; --axis) {
    require(extents[axis - 1].min() > 0 && x.extent(axis).min() > 0, "resize: ", x.type(), " or ", extents,
            " may have an empty axis");
    if (extents[axis - 1] != x.extent(axis)) y = detail::resized_axis(y, axis, extents[axis - 1], options);
  }
  return y;
}

} // namespace fh
