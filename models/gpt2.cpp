// GPT-2, with the settings and tensor names of Hugging Face checkpoints.
#include <fh/fh.h>

namespace {

using namespace fh;

struct Config {
  int64_t vocabulary = 11;
  int64_t layers = 1;
  int64_t width = 8;
  int64_t feed_forward = 12;
  int64_t heads = 2;
  int64_t positions = 16;
  int64_t context = 16;
  double epsilon = 1e-5;
  bool tied = true;
  bool has_prefix = true;
  DType cache = f32;
  Adapters adapters;
  std::optional<TextTraining> training;
};

constexpr int64_t max_chunk = 512;

/// The transformers library accepts a second key for some of GPT-2's sizes.
int64_t read_size(Settings& s, const Text& key, const Text& other_key) {
  if (!s.has(other_key)) return s.size(key);
  const int64_t size = s.size(other_key);
  require(s.size(key, size) == size, key, " is ", s.size(key, size), ", but ", other_key, " is ", size);
  return size;
}

/// The oldest checkpoints hold the transformer alone, without its prefix, and a causal mask for each layer.
void name_tensors(Settings& s, Config& c) {
  TensorRules& tensors = s.tensors();
  c.has_prefix = s.stored_type("wte.weight") == nullptr;
  if (c.has_prefix)
    tensors.add_prefix("transformer", {"wte", "wpe", "h", "ln_f"});
  else
    tensors.rename("transformer.*", "*");
  tensors.skip({"*.attn.bias", "*.attn.masked_bias", "multiple_choice_head.*"});
  c.tied = s.flag("tie_word_embeddings", true) &&
           tensors.tie("lm_head.weight", c.has_prefix ? "transformer.wte.weight" : "wte.weight");
}

Config read_config(Settings& s) {
  const Text family = s.string("model_type", "gpt2");
  require(family == "gpt2", "the model_type '", family, "' is not 'gpt2'");
  const Text activation = s.string("activation_function", "gelu_new");
  require(activation == "gelu_new" || activation == "gelu_pytorch_tanh", "the activation '", activation,
          "' is not 'gelu_new'");
  require(s.flag("scale_attn_weights", true) && !s.flag("scale_attn_by_inverse_layer_idx", false),
          "attention must be scaled by the width of a head alone");
  require(s.flag("is_causal", true), "is_causal is false, but only causal attention is supported");

  Config c;
  c.vocabulary = s.size("vocab_size");
  c.layers = read_size(s, "n_layer", "num_hidden_layers");
  c.width = read_size(s, "n_embd", "hidden_size");
  c.feed_forward = s.size("n_inner", 4 * c.width);
  c.heads = read_size(s, "n_head", "num_attention_heads");
  require(c.width % c.heads == 0, "n_head, ", c.heads, ", does not divide n_embd, ", c.width);
  c.positions = read_size(s, "n_positions", "max_position_embeddings");
  c.context = s.size("context", c.positions);
  require(c.context <= c.positions, "the context is ", c.context, ", but n_positions is only ", c.positions);
  c.epsilon = s.real("layer_norm_epsilon", c.epsilon);
  name_tensors(s, c);
  c.cache = nn::cache_type(s);
  c.adapters = read_adapters(s, {"c_attn"});
  c.training = read_text_training(s, c.context);
  return c;
}

constexpr Scope transformer(Model& m, const Config& c) {
  if (!c.has_prefix) return m.root();
  return m.root() / "transformer";
}

/// GPT-2's linear layers store their weight transposed, as [inputs, width].
constexpr Tensor project(const Scope& s, Tensor x, int64_t width) {
  const Tensor weight = s.parameter("weight", {x.extent(-1), width}, Fill::normal(0.02));
  return named(s,
               nn::with_adapter(s, x, matmul(x, weight)) + s.parameter("bias", {width}, Fill::constant(0)));
}

/// `x` is [..., T, width].
constexpr Tensor self_attention(const Scope& s, Tensor x, const std::optional<nn::Cache>& cache,
                                const TextRows* rows, const Config& c) {
  const Tensor all = unflatten(project(s / "c_attn", x, 3 * c.width), -1, {3, c.heads, c.width / c.heads});
  const auto history = [&](const Text& name, Tensor latest) {
    return cache ? nn::remember(s, name, latest, *cache) : nn::as_cached(latest, c.cache);
  };
  const Tensor keys = history("keys", at(all, -3, 1));
  const Tensor values = history("values", at(all, -3, 2));
  Attention options{.causal = true};
  if (rows != nullptr) options.mask = rows->mask;
  const Tensor mixed = attention(at(all, -3, 0), keys, values, options);
  return project(s / "c_proj", flatten(mixed, -2, -1), c.width);
}

constexpr Tensor block(const Scope& layer, Tensor x, const std::optional<nn::Cache>& cache,
                       const TextRows* rows, const Config& c) {
  const nn::Dropout dropout = rows != nullptr ? rows->pass.dropout : nn::Dropout();
  const Tensor attended =
      self_attention(layer / "attn", nn::layer_norm(layer / "ln_1", x, c.epsilon), cache, rows, c);
  x = x + nn::dropout(layer / "attn", attended, dropout);
  const Scope mlp = layer / "mlp";
  const Tensor wide = project(mlp / "c_fc", nn::layer_norm(layer / "ln_2", x, c.epsilon), c.feed_forward);
  return named(layer, x + nn::dropout(mlp, project(mlp / "c_proj", gelu_tanh(wide), c.width), dropout));
}

/// Maps tokens [..., T] to hidden states [..., T, width]. `rows` is set in training.
constexpr Tensor decoder(Model& m, Tensor tokens, const std::optional<nn::Cache>& cache, const Config& c,
                         const TextRows* rows = nullptr) {
  const Scope s = transformer(m, c);
  Dim past = 0;
  if (cache) past = cache->past;
  Tensor places = m.range(past, past + tokens.extent(-1));
  if (rows != nullptr) places = rows->positions;
  Tensor x = nn::embedding(s / "wte", tokens, c.vocabulary, c.width, Fill::normal(0.02));
  x = x + nn::embedding(s / "wpe", places, c.positions, c.width, Fill::normal(0.02));
  for (int64_t i = 0; i < c.layers; ++i) {
    const auto run = [&](Tensor input) { return block(s / "h" / i, input, cache, rows, c); };
    x = rows != nullptr ? rows->layer(x, run) : run(x);
  }
  return x;
}

constexpr Tensor to_logits(Model& m, Tensor x, const Config& c) {
  const Scope s = transformer(m, c);
  Scope head = m.root() / "lm_head";
  if (c.tied) head = s / "wte";
  return nn::head(head, nn::layer_norm(s / "ln_f", x, c.epsilon), c.vocabulary);
}

constexpr void gpt2(Model& m, const Config& c) {
  m.adapt(c.adapters);
  if (c.training) m.widen_parameters();

  const Entry next = m.entry("next");
  const Tensor chunk = next.input("tokens", i32, {m.dim("chunk", {.max = std::min(max_chunk, c.context)})});
  const nn::Cache cache{next, m.dim("past", {.min = 0, .max = c.context - 1}), c.context, c.cache};
  next.output("logits", to_logits(m, at(decoder(m, chunk, cache, c), 0, -1), c));

  const Entry logits = m.entry("logits");
  const Tensor tokens = logits.input("tokens", i32, {m.dim("length", {.max = c.context})});
  logits.output("logits", to_logits(m, decoder(m, tokens, std::nullopt, c), c));

  if (!c.training) return;
  add_text_training(m, *c.training, [&](const TextRows& rows) {
    return to_logits(m, decoder(m, rows.tokens, std::nullopt, c, &rows), c);
  });
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { gpt2(m, read_config(m.settings())); });
}
