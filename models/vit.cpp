// The Vision Transformer, with the settings and tensor names of transformers' ViTForImageClassification.
#include <fh/fh.h>

namespace {

using namespace fh;

struct Config {
  int64_t patch = 8;
  int64_t layers = 1;
  int64_t width = 8;
  int64_t feed_forward = 12;
  int64_t heads = 2;
  bool has_qkv_bias = true;
  double epsilon = 1e-12;
  ImageClassifier classifier = {};
};

Config read_config(Settings& s) {
  require(s.string("hidden_act", "gelu") == "gelu", "the hidden_act '", s.string("hidden_act", "gelu"),
          "' is not 'gelu'");
  TensorRules& tensors = s.tensors();
  // A checkpoint without a head has no prefix.
  tensors.add_prefix("vit", {"embeddings", "encoder", "layernorm"});
  tensors.skip({"pooler.*", "vit.pooler.*"});

  const int64_t side = s.size("image_size", 224);
  const auto named = static_cast<int64_t>(s.keys_under("id2label").size());
  Config c{.patch = s.size("patch_size", 16),
           .layers = s.size("num_hidden_layers"),
           .width = s.size("hidden_size"),
           .feed_forward = s.size("intermediate_size"),
           .heads = s.size("num_attention_heads"),
           .has_qkv_bias = s.flag("qkv_bias", true),
           .epsilon = s.real("layer_norm_eps", 1e-12),
           .classifier = read_image_classifier(s, read_preprocessor(s, s.size("num_channels", 3), side, side),
                                               s.size("num_labels", named > 0 ? named : 2))};
  require(c.width % c.heads == 0, "num_attention_heads, ", c.heads, ", does not divide hidden_size, ",
          c.width);
  return c;
}

/// Gives [batch, 1 + patches, width]. The first token's state stands for the whole image.
constexpr Tensor embedded(const Scope& s, Tensor images, const Config& c) {
  const Tensor patches = flatten(
      nn::convolution(s / "patch_embeddings.projection", images, c.width, {c.patch, c.patch}, {true}), 1, 2);
  const Tensor first = s.parameter("cls_token", {1, 1, c.width}, Fill::normal(0.02));
  const Tensor x = concat({broadcast(first, {images.extent(0), 1, c.width}), patches}, 1);
  return named(s, x + s.parameter("position_embeddings", {1, x.extent(1), c.width}, Fill::normal(0.02)));
}

constexpr Tensor layer(const Scope& s, Tensor x, const nn::Dropout& dropout, const Config& c) {
  const Tensor normed = nn::layer_norm(s / "layernorm_before", x, c.epsilon);
  const auto heads = [&](const Text& name) {
    return unflatten(nn::linear(s / "attention.attention" / name, normed, c.width, {c.has_qkv_bias}), -1,
                     {c.heads, c.width / c.heads});
  };
  const auto output = [&](const Scope& scope, Tensor inner) {
    return nn::dropout(scope, nn::linear(scope / "dense", inner, c.width, {true}), dropout);
  };
  const Tensor queries = heads("query");
  const Tensor keys = heads("key");
  x = x + output(s / "attention.output", flatten(attention(queries, keys, heads("value")), -2, -1));
  const Tensor again = nn::layer_norm(s / "layernorm_after", x, c.epsilon);
  const Tensor wide = gelu(nn::linear(s / "intermediate.dense", again, c.feed_forward, {true}));
  return named(s, x + output(s / "output", wide));
}

constexpr void vit(Model& m, const Config& c) {
  add_image_classifier(m, c.classifier, "classifier", [&](const ImageBatch& batch) {
    const Scope s = m.root() / "vit";
    Tensor x = embedded(s / "embeddings", batch.images, c);
    for (int64_t i = 0; i < c.layers; ++i) x = layer(s / "encoder.layer" / i, x, batch.pass.dropout, c);
    return nn::layer_norm(s / "layernorm", at(x, 1, 0), c.epsilon);
  });
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { vit(m, read_config(m.settings())); });
}
