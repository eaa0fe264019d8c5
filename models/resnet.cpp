// ResNet-18 to ResNet-152, with the settings and tensor names of timm's checkpoints. Those of torchvision
// have the same tensor names.
#include <fh/fh.h>

namespace {

using namespace fh;

struct Architecture {
  std::string_view name;
  std::array<int64_t, 4> blocks; ///< the number of blocks in each stage
  bool has_bottlenecks = false;
};

constexpr std::array architectures = {
    Architecture{"resnet18", {2, 2, 2, 2}}, Architecture{"resnet34", {3, 4, 6, 3}},
    Architecture{"resnet50", {3, 4, 6, 3}, true}, Architecture{"resnet101", {3, 4, 23, 3}, true},
    Architecture{"resnet152", {3, 8, 36, 3}, true}};

struct Config {
  Architecture architecture = {"", {1, 1, 0, 0}};
  int64_t width = 2; ///< the channels of the first stage
  ImageClassifier classifier = {};
};

Config read_config(Settings& s) {
  const Text name = s.string("architecture");
  const auto* found = std::ranges::find(architectures, name.view(), &Architecture::name);
  require(found != architectures.end(), "the architecture '", name, "' is not resnet18, 34, 50, 101 or 152");
  // These arguments of timm's change what is computed, which the tensors' shapes would not reveal.
  for (const auto& [key, only] : {std::pair("global_pool", "avg"),
                                  {"model_args.global_pool", "avg"},
                                  {"model_args.output_stride", "32"},
                                  {"model_args.act_layer", "relu"},
                                  {"model_args.norm_layer", "batchnorm2d"}})
    require(s.string(key, only) == only, "the ", key, " '", s.string(key, only), "' is not '", only, "'");
  for (const char* key : {"model_args.aa_layer", "model_args.block_args"})
    require(!s.has(key) && !s.has_table(key), key, " is not supported");
  s.tensors().skip({"*.num_batches_tracked"});

  return {*found, s.size("width", 64),
          read_image_classifier(s, read_timm_preparation(s), s.size("num_classes", 1000))};
}

constexpr Tensor block(const Scope& s, const ImageBatch& batch, Tensor x, int64_t width, int64_t stride,
                       bool is_bottleneck) {
  const auto step = [&](int64_t number, Tensor y, int64_t channels, int64_t size, int64_t by = 1) {
    y = nn::conv2d(s / text("conv", number), y, channels, {size, by, size / 2});
    return batch.batch_norm(s / text("bn", number), y);
  };
  const int64_t channels = is_bottleneck ? 4 * width : width;
  const Tensor change =
      is_bottleneck ? step(3, relu(step(2, relu(step(1, x, width, 1)), width, 3, stride)), channels, 1)
                    : step(2, relu(step(1, x, width, 3, stride)), channels, 3);
  if (stride != 1 || x.extent(-1) != channels)
    x = batch.batch_norm(s / "downsample.1", nn::conv2d(s / "downsample.0", x, channels, {1, stride}));
  return named(s, relu(x + change));
}

constexpr void resnet(Model& m, const Config& c) {
  add_image_classifier(m, c.classifier, "fc", [&](const ImageBatch& batch) {
    const Scope s = m.root();
    Tensor x = relu(batch.batch_norm(s / "bn1", nn::conv2d(s / "conv1", batch.images, c.width, {7, 2, 3})));
    x = max_pool2d(x, {3, 2, 1});
    for (int64_t stage = 0; stage < 4; ++stage)
      for (int64_t i = 0; i < c.architecture.blocks.at(stage); ++i)
        x = block(s / text("layer", stage + 1) / i, batch, x, c.width << stage, stage > 0 && i == 0 ? 2 : 1,
                  c.architecture.has_bottlenecks);
    return mean(flatten(x, 1, 2), 1);
  });
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { resnet(m, read_config(m.settings())); });
}
