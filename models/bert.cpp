// BERT's encoder, with the settings and tensor names of Hugging Face checkpoints.
#include <fh/fh.h>

namespace {

using namespace fh;

struct Config {
  int64_t vocabulary = 11;
  int64_t segments = 2;
  int64_t positions = 16;
  int64_t layers = 1;
  int64_t width = 8;
  int64_t feed_forward = 12;
  int64_t heads = 2;
  int64_t batch = 8;
  int64_t context = 16;
  double epsilon = 1e-12;
};

Config read_config(Settings& s) {
  for (const auto& [key, only] :
       {std::pair("model_type", "bert"), {"hidden_act", "gelu"}, {"position_embedding_type", "absolute"}})
    require(s.string(key, only) == only, "the ", key, " '", s.string(key, only), "' is not '", only, "'");
  for (const char* key : {"is_decoder", "is_causal"}) require(!s.flag(key, false), key, " is not supported");

  Config c;
  c.vocabulary = s.size("vocab_size");
  c.segments = s.size("type_vocab_size", c.segments);
  c.positions = s.size("max_position_embeddings");
  c.layers = s.size("num_hidden_layers");
  c.width = s.size("hidden_size");
  c.feed_forward = s.size("intermediate_size");
  c.heads = s.size("num_attention_heads");
  require(c.width % c.heads == 0, "num_attention_heads, ", c.heads, ", does not divide hidden_size, ",
          c.width);
  c.batch = s.size("batch", c.batch);
  c.context = s.size("context", c.positions);
  require(c.context <= c.positions, "the context is ", c.context, ", but max_position_embeddings is only ",
          c.positions);
  c.epsilon = s.real("layer_norm_eps", c.epsilon);
  return c;
}

/// Ends either half of a layer: it projects `inner`, adds the residual `x`, and normalises the sum.
constexpr Tensor add_and_norm(const Scope& s, Tensor inner, Tensor x, const Config& c) {
  return nn::layer_norm(s / "LayerNorm", nn::linear(s / "dense", inner, c.width, {true}) + x, c.epsilon);
}

/// `x` is [batch, T, width], and `is_token` [batch, T] is false for padding.
constexpr Tensor layer(const Scope& s, Tensor x, Tensor is_token, const Config& c) {
  const auto heads = [&](const Text& name) {
    return unflatten(nn::linear(s / "attention.self" / name, x, c.width, {true}), -1,
                     {c.heads, c.width / c.heads});
  };
  const Tensor queries = heads("query");
  const Tensor keys = heads("key");
  const Tensor mixed =
      attention(queries, keys, heads("value"), {.mask = unsqueeze(unsqueeze(is_token, 1), 1)});
  x = add_and_norm(s / "attention.output", flatten(mixed, -2, -1), x, c);
  const Tensor wide = gelu(nn::linear(s / "intermediate.dense", x, c.feed_forward, {true}));
  return named(s, add_and_norm(s / "output", wide, x, c));
}

/// A checkpoint with a head for some task has the encoder under a prefix. The oldest ones have TensorFlow's
/// names for the norms' parameters.
constexpr Scope encoder_scope(Model& m) {
  TensorRules& tensors = m.settings().tensors();
  tensors.rename("*.LayerNorm.gamma", "*.LayerNorm.weight");
  tensors.rename("*.LayerNorm.beta", "*.LayerNorm.bias");
  tensors.skip({"pooler.*", "bert.pooler.*", "cls.*", "classifier.*", "qa_outputs.*", "*.position_ids"});
  if (!m.root().in_checkpoint("bert.embeddings.word_embeddings.weight")) {
    tensors.rename("bert.*", "*");
    return m.root();
  }
  tensors.add_prefix("bert", {"embeddings", "encoder"});
  return m.root() / "bert";
}

constexpr void bert(Model& m, const Config& c) {
  const Scope s = encoder_scope(m);
  const Entry encode = m.entry("encode");
  const Shape shape = {m.dim("batch", {.max = c.batch}), m.dim("length", {.max = c.context})};
  const Tensor tokens = encode.input("tokens", i32, shape);
  const Tensor segments = encode.input("segments", i32, shape);
  const Tensor is_token = encode.input("mask", i32, shape) != 0;

  const auto embed = [&](const Text& name, Tensor indices, int64_t count) {
    return nn::embedding(s / "embeddings" / name, indices, count, c.width, Fill::normal(0.02));
  };
  Tensor x = embed("word_embeddings", tokens, c.vocabulary);
  x = x + embed("token_type_embeddings", segments, c.segments);
  x = x + embed("position_embeddings", m.range(0, shape[1]), c.positions);
  x = nn::layer_norm(s / "embeddings.LayerNorm", x, c.epsilon);
  for (int64_t i = 0; i < c.layers; ++i) x = layer(s / "encoder.layer" / i, x, is_token, c);
  encode.output("hidden", x);

  const Tensor weights = unsqueeze(convert(is_token, f32), -1);
  encode.output("mean", sum(x * weights, 1) / maximum(sum(weights, 1), 1));
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { bert(m, read_config(m.settings())); });
}
