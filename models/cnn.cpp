// A plain convolutional network, to train from nothing on small pictures.
//
//   fhc build models/cnn.cpp --config models/cnn.toml --data photos -o cnn
//   ./cnn train --data photos --out cnn.safetensors
#include <fh/fh.h>

namespace {

using namespace fh;

/// A layer is a 3 x 3 convolution, a batch norm and a ReLU.
struct Layer {
  int64_t channels = 2;
  int64_t stride = 1;
  bool pools = false; ///< whether 2 x 2 max pooling follows
};

struct Config {
  List<Layer> layers = {Layer{2, 2, true}};
  ImageClassifier classifier = {};
};

Config read_config(Settings& s) {
  s.tensors().skip({"*.num_batches_tracked"});
  const ImagePreparation preparation =
      read_preprocessor(s, s.size("num_channels", 3), s.size("rows", 32), s.size("columns", 32));
  Config c{{}, read_image_classifier(s, preparation, s.size("num_classes", 10))};
  for (Text key = "layers.0"; s.has(text(key, ".channels")); key = text("layers.", c.layers.size()))
    c.layers.push_back({s.size(text(key, ".channels")), s.size(text(key, ".stride"), 1),
                        s.flag(text(key, ".pools"), false)});
  require(!c.layers.empty(), "the setting 'layers' is missing; models/cnn.toml has an example");
  return c;
}

constexpr void cnn(Model& m, const Config& c) {
  add_image_classifier(m, c.classifier, "classifier", [&](const ImageBatch& batch) {
    Tensor x = batch.images;
    for (int64_t i = 0; i < std::ssize(c.layers); ++i) {
      const Scope s = m.root() / "layers" / i;
      x = nn::convolution(s / "conv", x, c.layers[i].channels, {3, c.layers[i].stride, 1});
      x = relu(batch.batch_norm(s / "norm", x));
      if (c.layers[i].pools) x = max_pool(x, {2, 2});
    }
    return nn::dropout(m.root(), mean(flatten(x, 1, 2), 1), batch.pass.dropout);
  });
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { cnn(m, read_config(m.settings())); });
}
