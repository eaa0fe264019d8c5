// From the pixels of a file to what an image model takes: resized, cropped and normalised as its checkpoint
// says.
#pragma once

#include "fh/model/model.h"
#include "fh/nn/resize.h"

namespace fh {

struct ImagePreparation {
  int64_t channels = 3; ///< With 1, colours are turned to grey.
  /// The model takes so many rows and columns, from the middle of the resized picture.
  std::array<int64_t, 2> size = {16, 16};
  std::array<int64_t, 2> resized = {16, 16};
  /// With this a picture is scaled until it covers `resized`. Otherwise it is stretched to exactly that.
  bool keeps_aspect = false;
  Interpolation filter = Interpolation::linear;
  /// A byte is multiplied by `scale`, less `mean`, over `deviation`.
  double scale = 1.0 / 255;
  std::array<double, 3> mean = {0.5, 0.5, 0.5};
  std::array<double, 3> deviation = {0.5, 0.5, 0.5};
  int64_t max_side = 16384; ///< bounds the rows and the columns of a picture
};

namespace detail {

/// A lone number stands for every channel.
inline void read_per_channel(Settings& s, const Text& key, std::array<double, 3>& values) {
  const List<Text> keys = s.elements(key);
  require(keys.size() <= 1 || keys.size() == values.size(), "the setting '", key,
          "' must have 1 or 3 numbers");
  for (size_t i = 0; !keys.empty() && i < values.size(); ++i) values[i] = s.real(keys[i % keys.size()]);
}

inline void read_side_limit(Settings& s, ImagePreparation& p) {
  s.declare_neutral({"max_side"});
  p.max_side = s.size("max_side", p.max_side);
}

/// Gives a size of transformers, which is one number, a height and a width, or a shortest edge.
inline std::array<int64_t, 2> read_sides(Settings& s, const Text& key, std::array<int64_t, 2> otherwise) {
  for (const Text& both : {key, text(key, ".shortest_edge")})
    if (s.has(both)) return {s.size(both), s.size(both)};
  return {s.size(text(key, ".height"), otherwise[0]), s.size(text(key, ".width"), otherwise[1])};
}

} // namespace detail

/// Reads the `pretrained_cfg` of timm's config.json. The settings `rows` and `columns` replace its size.
inline ImagePreparation read_timm_preparation(Settings& s) {
  ImagePreparation p{.channels = s.size("pretrained_cfg.input_size.0", 3),
                     .size = {s.size("rows", s.size("pretrained_cfg.input_size.1", 224)),
                              s.size("columns", s.size("pretrained_cfg.input_size.2", 224))},
                     .mean = {0.485, 0.456, 0.406},
                     .deviation = {0.229, 0.224, 0.225}};
  const Text filter = s.string("pretrained_cfg.interpolation", "bilinear");
  require(filter == "bilinear" || filter == "bicubic", "the interpolation '", filter,
          "' is not 'bilinear' or 'bicubic'");
  p.filter = filter == "bicubic" ? Interpolation::cubic : Interpolation::linear;
  const Text mode = s.string("pretrained_cfg.crop_mode", "center");
  require(mode == "center" || mode == "squash", "the crop_mode '", mode, "' is not 'center' or 'squash'");
  p.keeps_aspect = mode == "center";
  const double share = s.real("pretrained_cfg.crop_pct", 0.875);
  require(share >= 0.01 && share <= 1, "the crop_pct must be from 0.01 to 1");
  for (size_t axis = 0; axis < p.size.size(); ++axis)
    p.resized[axis] = static_cast<int64_t>(static_cast<double>(p.size[axis]) / share);
  detail::read_per_channel(s, "pretrained_cfg.mean", p.mean);
  detail::read_per_channel(s, "pretrained_cfg.std", p.deviation);
  detail::read_side_limit(s, p);
  return p;
}

/// Reads the table `preprocessor`, which is transformers' preprocessor_config.json, for a model that takes
/// images of this shape. Its defaults are those of ViT.
inline ImagePreparation read_preprocessor(Settings& s, int64_t channels, int64_t rows, int64_t columns) {
  ImagePreparation p{.channels = channels, .size = {rows, columns}};
  p.resized = detail::read_sides(s, "preprocessor.size", p.size);
  p.keeps_aspect = s.has("preprocessor.size.shortest_edge");
  const bool crops = s.flag("preprocessor.do_center_crop", false);
  require(crops ? detail::read_sides(s, "preprocessor.crop_size", p.size) == p.size
                : p.resized == p.size && !p.keeps_aspect,
          "the preprocessor does not give the ", rows, " x ", columns, " pixels that the model takes");
  const int64_t filter = s.integer("preprocessor.resample", 2);
  require(filter == 2 || filter == 3, "the preprocessor's resample is ", filter,
          ", and not 2 (bilinear) or 3 (bicubic)");
  p.filter = filter == 3 ? Interpolation::cubic : Interpolation::linear;
  p.scale = s.flag("preprocessor.do_rescale", true) ? s.real("preprocessor.rescale_factor", p.scale) : 1;
  if (s.flag("preprocessor.do_normalize", true)) {
    detail::read_per_channel(s, "preprocessor.image_mean", p.mean);
    detail::read_per_channel(s, "preprocessor.image_std", p.deviation);
  } else {
    p.mean = {0, 0, 0};
    p.deviation = {1, 1, 1};
  }
  detail::read_side_limit(s, p);
  return p;
}

/// Adds the entry `prepare_image`, from `pixels` i8[rows, columns, 3], whose bytes count from 0 to 255, to an
/// `image` f32[channels, rows, columns]. It follows Pillow, which rounds to bytes after each axis.
constexpr void add_image_preparation(Model& m, const ImagePreparation& p, Site site = Site::current()) {
  const Attribution here(m.declarations().graph.helper, site);
  require(p.channels == 1 || p.channels == 3, "a picture has 1 or 3 channels, not ", p.channels);
  require(p.resized[0] >= p.size[0] && p.resized[1] >= p.size[1],
          "a picture is cropped to more than its size");
  const Entry entry = m.entry("prepare_image");
  const Dim rows = m.dim("picture_rows", {.max = p.max_side});
  const Dim columns = m.dim("picture_columns", {.max = p.max_side});
  Tensor bytes = entry.input("pixels", i8, {rows, columns, 3});

  const std::array<Tensor, 2> sides = {m.scalar(rows, f64), m.scalar(columns, f64)};
  const auto unsigned_bytes = [](const Tensor& x) { return convert(convert(x, i32) & 255, f32); };
  for (const int64_t axis : {1, 0}) {
    Tensor length = m.full({}, p.resized[axis], f64);
    if (p.keeps_aspect) length = maximum(length, floor(sides[axis] * p.resized[1 - axis] / sides[1 - axis]));
    const detail::Taps taps = detail::antialiasing_taps(
        bytes, axis, length, round((length - p.size[axis]) / 2), p.size[axis], p.filter);
    // The bytes are widened once they are picked, so that the picture is never stored as floats.
    const Tensor sums = detail::weighted_sum(unsigned_bytes(gather(bytes, taps.places, axis)), axis, taps);
    bytes = convert(convert(clamp(floor(sums + 0.5), 0, 255), i32), i8);
  }
  Tensor levels = unsigned_bytes(bytes);
  if (p.channels == 1) levels = round(sum(levels * m.constants({0.299, 0.587, 0.114}), -1, keep_axes));
  const auto per_channel = [&](const std::array<double, 3>& values) {
    return slice(m.constants(values), 0, 0, p.channels);
  };
  entry.output("image",
               transpose(((levels * p.scale) - per_channel(p.mean)) / per_channel(p.deviation), {2, 0, 1}));
}

} // namespace fh
