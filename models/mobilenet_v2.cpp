// MobileNetV2, with the settings and tensor names of timm's checkpoints.
#include <fh/fh.h>

namespace {

using namespace fh;

struct Architecture {
  std::string_view name;
  int64_t width_percent = 100;
  /// A deeper variant repeats its inner stages more often, and does not widen its first and last layers.
  int64_t depth_percent = 100;
};

constexpr std::array architectures = {
    Architecture{"mobilenetv2_035", 35},        Architecture{"mobilenetv2_050", 50},
    Architecture{"mobilenetv2_075", 75},        Architecture{"mobilenetv2_100", 100},
    Architecture{"mobilenetv2_110d", 110, 120}, Architecture{"mobilenetv2_120d", 120, 140},
    Architecture{"mobilenetv2_140", 140}};

struct Stage {
  int64_t channels;
  int64_t blocks;
  int64_t stride;
};

/// These follow a first block that does not expand its channels.
constexpr std::array stages = {Stage{24, 2, 2}, Stage{32, 3, 2},  Stage{64, 4, 2},
                               Stage{96, 3, 1}, Stage{160, 3, 2}, Stage{320, 1, 1}};
constexpr int64_t expansion = 6;

struct Config {
  Architecture architecture = {"", 35, 0};
  ImageClassifier classifier = {};
};

Config read_config(Settings& s) {
  const Text name = s.string("architecture");
  const auto* found = std::ranges::find(architectures, name.view(), &Architecture::name);
  require(found != architectures.end(), "the architecture '", name,
          "' is not mobilenetv2_035, 050, 075, 100, 110d, 120d or 140");
  // timm's arguments change what is computed, which the tensors' shapes would not reveal.
  require(s.string("global_pool", "avg") == "avg", "the global_pool is not 'avg'");
  for (const Text& key : s.keys_under("model_args"))
    require(key == "model_args.num_classes" || key == "model_args.in_chans", key, " is not supported");
  s.tensors().skip({"*.num_batches_tracked"});
  return {*found, read_image_classifier(s, read_timm_preparation(s), s.size("num_classes", 1000))};
}

/// Rounds to a multiple of 8, but never down by more than a tenth.
constexpr int64_t scaled_channels(int64_t channels, int64_t percent) {
  const int64_t rounded = std::max<int64_t>(8, ((channels * percent) + 400) / 800 * 8);
  return rounded * 1000 < channels * percent * 9 ? rounded + 8 : rounded;
}

/// As in PyTorch, no gradient passes at 0 or 6 itself, where `clamp` would let it.
constexpr Tensor relu6(Tensor x) {
  return custom_gradient(clamp(x, 0, 6), {x}, [&](const Tensor& gradient) {
    return Tensors{where((x <= 0) | (x >= 6), 0, gradient)};
  });
}

constexpr Tensor depthwise(const Scope& s, Tensor x, int64_t stride) {
  const int64_t channels = x.extent(-1).value();
  return nn::convolution(s, x, channels, {3, stride, 1}, {.groups = channels});
}

constexpr Tensor inverted_residual(const Scope& s, const ImageBatch& batch, Tensor x, int64_t channels,
                                   int64_t stride) {
  Tensor y = nn::convolution(s / "conv_pw", x, expansion * x.extent(-1).value(), {1});
  y = depthwise(s / "conv_dw", relu6(batch.batch_norm(s / "bn1", y)), stride);
  y = nn::convolution(s / "conv_pwl", relu6(batch.batch_norm(s / "bn2", y)), channels, {1});
  y = batch.batch_norm(s / "bn3", y);
  return named(s, stride == 1 && x.extent(-1) == channels ? x + y : y);
}

constexpr Tensor features(const Scope& s, const ImageBatch& batch, const Architecture& a) {
  const int64_t outer_percent = a.depth_percent == 100 ? a.width_percent : 100;
  Tensor x = nn::convolution(s / "conv_stem", batch.images, scaled_channels(32, outer_percent), {3, 2, 1});
  x = relu6(batch.batch_norm(s / "bn1", x));

  const Scope first = s / "blocks.0.0";
  x = relu6(batch.batch_norm(first / "bn1", depthwise(first / "conv_dw", x, 1)));
  x = nn::convolution(first / "conv_pw", x, scaled_channels(16, a.width_percent), {1});
  x = named(first, batch.batch_norm(first / "bn2", x));
  for (int64_t number = 1; const Stage& stage : stages) {
    const int64_t blocks = &stage == &stages.back() ? 1 : ((stage.blocks * a.depth_percent) + 99) / 100;
    for (int64_t i = 0; i < blocks; ++i)
      x = inverted_residual(s / "blocks" / number / i, batch, x,
                            scaled_channels(stage.channels, a.width_percent), i == 0 ? stage.stride : 1);
    ++number;
  }
  x = nn::convolution(s / "conv_head", x, scaled_channels(1280, std::max<int64_t>(outer_percent, 100)), {1});
  return mean(flatten(relu6(batch.batch_norm(s / "bn2", x)), 1, 2), 1);
}

constexpr void mobilenet_v2(Model& m, const Config& c) {
  add_image_classifier(m, c.classifier, "classifier",
                       [&](const ImageBatch& batch) { return features(m.root(), batch, c.architecture); });
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { mobilenet_v2(m, read_config(m.settings())); });
}
