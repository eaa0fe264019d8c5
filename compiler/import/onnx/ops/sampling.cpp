// Ops that read a signal between its positions.
#include "compiler/import/onnx/call.h"

namespace fh::onnx {
namespace {

Interpolation interpolation_of(std::string_view mode) {
  if (mode == "nearest") return Interpolation::nearest;
  return mode.ends_with("linear") ? Interpolation::linear : Interpolation::cubic;
}

/// Says how one axis is resized.
struct Stretch {
  int64_t axis = 0;
  Dim length;
  /// A stated scale need not be the ratio of the lengths, which are rounded.
  std::optional<double> scale;
  double crop_start = 0;
  double crop_end = 1;
};

Dim scaled_extent(const Dim& extent, double scale) {
  require(scale > 0 && scale * static_cast<double>(extent.max()) <= rules::max_extent,
          "a scale is out of range");
  if (scale == std::floor(scale)) return extent * static_cast<int64_t>(scale);
  if (1 / scale == std::floor(1 / scale) && 1 / scale <= rules::max_extent)
    return extent / static_cast<int64_t>(1 / scale);
  // The product is rounded to the scale's own type, so that 10 x 0.7f is 7, as in PyTorch and ONNX Runtime.
  return static_cast<int64_t>(static_cast<float>(scale * static_cast<double>(extent.value())));
}

void keep_aspect_ratio(std::vector<Stretch>& stretches, const Tensor& x, bool is_not_larger) {
  const auto old_length = [&](const Stretch& one) { return static_cast<double>(x.extent(one.axis).value()); };
  const auto ratio = [&](const Stretch& one) {
    return static_cast<double>(one.length.value()) / old_length(one);
  };
  for (const Stretch& one : stretches)
    require(old_length(one) > 0 && one.length.min() >= 0 && one.length.max() <= rules::max_extent,
            "it cannot keep the aspect ratio of ", x.type(), " at the length ", one.length);
  const double scale =
      ratio(is_not_larger ? std::ranges::min(stretches, {}, ratio) : std::ranges::max(stretches, {}, ratio));
  for (Stretch& one : stretches) {
    one.scale = scale;
    one.length = std::llround(scale * old_length(one));
  }
}

std::vector<Stretch> stretches_of(const Call& c, bool crops) {
  const Tensor x = c[0];
  const Axes axes = c.integers("axes", detail::axes_between(0, x.rank()));
  const Shape sizes = c.has(3) ? c.sizes(3) : Shape();
  const AttributeProto* listed = c.attribute("scales");
  std::vector<double> scales = listed != nullptr ? listed->reals : std::vector<double>();
  if (sizes.empty() && listed == nullptr) scales = c.real_constants(c.opset() < 11 ? 1 : 2);
  const std::vector<double> crop = crops ? c.real_constants(1) : std::vector<double>();
  require(!axes.empty() && sizes.size() + scales.size() == axes.size() &&
              (!crops || crop.size() == 2 * axes.size()),
          "it needs a scale or a size for each axis");
  std::vector<Stretch> stretches(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch& one = stretches[i];
    one.axis = x.axis(axes[i]);
    if (crops) std::tie(one.crop_start, one.crop_end) = std::pair(crop[i], crop[axes.size() + i]);
    one.length = sizes.empty() ? scaled_extent(x.extent(one.axis), scales[i]) : sizes[i];
    if (sizes.empty()) one.scale = scales[i];
  }
  const std::string_view policy =
      c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy != "stretch" && !sizes.empty()) keep_aspect_ratio(stretches, x, policy == "not_larger");
  return stretches;
}

class Resizer {
public:
  explicit Resizer(const Call& c) : c_(c) {
    if (c.opset() >= 11) return;
    mapping_ = "asymmetric";
    rounding_ = "floor";
  }

  Tensor resized() const {
    const Layout layout(c_[0]);
    Tensor x = layout.enter(c_[0]);
    for (Stretch one : stretches_of(c_, crops())) {
      one.axis = layout.axis(one.axis);
      const bool is_same = one.length == x.extent(one.axis) && one.scale.value_or(1) == 1 &&
                           one.crop_start == 0 && one.crop_end == 1;
      if (!is_same) x = along(x, one);
    }
    require(is_real(c_.element()) || mode_ == Interpolation::nearest,
            "integers can be resized only to the nearest position");
    return layout.leave(x);
  }

private:
  bool crops() const { return mapping_ == "tf_crop_and_resize"; }

  Tensor along(const Tensor& x, const Stretch& one) const {
    if (Dim times; repeats() && detail::divide_exactly(one.length, x.extent(one.axis), times) &&
                   times.is_static() &&
                   one.scale.value_or(times.value()) == static_cast<double>(times.value())) {
      const Tensor apart = unsqueeze(x, one.axis + 1);
      return flatten(broadcast(apart, apart.type().with_extent(one.axis + 1, times).shape), one.axis,
                     one.axis + 1);
    }
    const Tensor from = detail::real_size(x, x.extent(one.axis));
    const Tensor centres = centres_of(from, one);
    const Tensor y =
        mode_ == Interpolation::nearest
            ? gather(x, convert(clamp(nearest(squeeze(centres, 1), one), 0, from - 1), i32), one.axis)
            : filtered(x, from, centres, one);
    if (!crops()) return y;
    return where(along_axis((centres < 0) | (centres > from - 1), one.axis, x.rank()), outside_, y);
  }

  /// Whether growing by a whole factor only repeats each position.
  bool repeats() const {
    if (mode_ != Interpolation::nearest) return false;
    return mapping_ == "asymmetric" ? rounding_ == "floor"
                                    : mapping_.ends_with("half_pixel") && rounding_.starts_with("round");
  }

  /// Gives the place of each new position among the old ones, as a column.
  Tensor centres_of(const Tensor& from, const Stretch& one) const {
    const Tensor count = detail::real_size(from, one.length);
    const Tensor to = one.scale ? from * *one.scale : count;
    const Tensor places = detail::real_positions(from.graph(), one.length);
    if (mapping_ == "asymmetric") return places * from / to;
    if (mapping_ == "align_corners") return where(to == 1, 0, places * (from - 1) / (to - 1));
    if (crops())
      return (from - 1) *
             (one.crop_start + ((one.crop_end - one.crop_start) * where(to == 1, 0.5, places / (to - 1))));
    const Tensor centres = ((places + 0.5) * from / to) - 0.5;
    if (mapping_ == "pytorch_half_pixel") return where(count == 1, 0, centres);
    return mapping_ == "half_pixel_symmetric" ? centres + (from / 2 * (1 - (count / to))) : centres;
  }

  Tensor nearest(const Tensor& centres, const Stretch& one) const {
    // Opset 10 has no nearest_mode. ONNX Runtime then rounds up where an axis shrinks, and does so in f32.
    if (c_.opset() < 11 && one.scale.value_or(1) < 1)
      return -floor(-convert(convert(centres, f32), centres.dtype()));
    const double shift = rounding_.starts_with("round") ? 0.5 : 0;
    return rounding_ == "floor" || rounding_ == "round_prefer_ceil" ? floor(centres + shift)
                                                                    : -floor(shift - centres);
  }

  Tensor filtered(const Tensor& x, const Tensor& from, const Tensor& centres, const Stretch& one) const {
    double narrowing = 1;
    if (antialiases_)
      narrowing = std::min(1.0, one.scale.value_or(static_cast<double>(one.length.value()) /
                                                   static_cast<double>(x.extent(one.axis).value())));
    require(narrowing * rules::max_extent >= 4, "a scale is out of range");
    const auto radius = static_cast<int64_t>(std::ceil((mode_ == Interpolation::linear ? 1 : 2) / narrowing));
    const Tensor places = floor(centres) + convert(c_.model().range(1 - radius, radius + 1), f64);
    Tensor weights = detail::filter_weights((places - centres) * narrowing, mode_, slope_);
    if (excludes_outside_) weights = where((places >= 0) & (places < from), weights, 0);
    if (excludes_outside_ || antialiases_) weights /= sum(weights, 1, keep_axes);
    const detail::Taps taps(x, one.axis, places, weights);
    return detail::weighted_sum(gather(x, taps.places, one.axis), one.axis, taps);
  }

  const Call& c_;
  Interpolation mode_ = interpolation_of(c_.choice("mode", {"nearest", "linear", "bilinear", "cubic"}));
  std::string_view mapping_ =
      c_.choice("coordinate_transformation_mode", {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                                   "align_corners", "asymmetric", "tf_crop_and_resize"});
  std::string_view rounding_ =
      c_.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  double slope_ = c_.real("cubic_coeff_a", -0.75);
  double outside_ = c_.real("extrapolation_value", 0);
  bool antialiases_ = c_.flag("antialias");
  bool excludes_outside_ = c_.flag("exclude_outside");
};

/// Holds the positions that each point reads, and their weights. Both are [batch, points, taps].
struct GridTaps {
  Tensor places;
  Tensor weights;
};

/// `coordinates` are [batch, points, 1], and run from -1 to 1 along an axis of `extent` positions.
GridTaps taps_along(const Call& c, const Tensor& coordinates, const Dim& extent) {
  const Interpolation mode =
      interpolation_of(c.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"}));
  const std::string_view border = c.choice("padding_mode", {"zeros", "border", "reflection"});
  const Tensor last = c.model().scalar(extent - 1, coordinates.dtype());
  const double margin = c.flag("align_corners") ? 0 : 0.5;
  const Tensor span = last + (2 * margin);
  Tensor centres = ((coordinates + 1) * span / 2) - margin;
  if (border == "border")
    centres = where((centres < -margin) | (centres > last + margin), clamp(centres, 0, last), centres);

  GridTaps taps{round(centres), full_like(centres, 1)};
  if (mode != Interpolation::nearest) {
    const int64_t radius = mode == Interpolation::linear ? 1 : 2;
    taps.places = floor(centres) + convert(c.model().range(1 - radius, radius + 1), centres.dtype());
    taps.weights = detail::filter_weights(taps.places - centres, mode, -0.75);
  }
  if (border == "zeros") taps.weights = where((taps.places >= 0) & (taps.places <= last), taps.weights, 0);
  if (border == "reflection") {
    const Tensor period = 2 * maximum(span, 1);
    taps.places = abs(taps.places + margin - (period * round((taps.places + margin) / period))) - margin;
  }
  taps.places = convert(clamp(taps.places, 0, last), i32);
  return taps;
}

Tensor grid_sample(const Call& c) {
  const Tensor x = channels_last(c[0]);
  const int64_t axes = x.rank() - 2;
  require(c[1].rank() == x.rank() && c[1].extent(-1) == axes, "the grid ", c[1].type(), " does not suit ",
          c[0].type());
  const Tensor points = flatten(c[1], 1, -2);
  GridTaps all{c.model().full({1, 1, 1}, 0, i32), c.model().full({1, 1, 1}, 1, points.dtype())};
  for (int64_t axis = 1; axis <= axes; ++axis) {
    // A point names the last axis first.
    const GridTaps own = taps_along(c, slice(points, 2, axes - axis, axes - axis + 1), x.extent(axis));
    all.places =
        flatten((unsqueeze(all.places, 3) * c.model().scalar(x.extent(axis))) + unsqueeze(own.places, 2), 2);
    all.weights = flatten(unsqueeze(all.weights, 3) * unsqueeze(own.weights, 2), 2);
  }
  const Tensor weights = convert(unsqueeze(all.weights, 3), x.dtype());
  const Tensor y = sum(where(weights == 0, 0, gather(flatten(x, 1, -2), all.places, 1, 1) * weights), 2);
  return channels_second(reshape(y, c[1].type().with_extent(-1, x.extent(-1)).shape));
}

Tensor affine_grid(const Call& c) {
  const Shape size = c.sizes(1);
  require(size.size() == 4 || size.size() == 5, "its size must have 4 or 5 extents");
  const Shape extents = subshape(size, 2, std::ssize(size));
  const Tensor ones = c.model().full(extents, 1, f64);
  Tensors coordinates;
  for (int64_t axis = ones.rank() - 1; axis >= 0; --axis) {
    const Tensor places = convert(positions(ones, axis), f64);
    const Tensor count = c.model().scalar(extents[axis], f64);
    const Tensor along =
        c.flag("align_corners") ? 2 * places / maximum(count - 1, 1) : ((2 * places) + 1) / count;
    coordinates.push_back(broadcast(along - 1, extents));
  }
  const Tensor points = flatten(stack(joined(coordinates, {ones}), -1), 0, -2);
  return unflatten(einsum("pk,nak->npa", points, convert(c[0], f64)), 1, extents);
}

} // namespace

Definitions sampling_ops() {
  return {
      {"AffineGrid", affine_grid},
      {"GridSample", grid_sample},
      {"Resize", [](const Call& c) { return Resizer(c).resized(); }},
      {"Upsample", [](const Call& c) { return Resizer(c).resized(); }},
  };
}

} // namespace fh::onnx
