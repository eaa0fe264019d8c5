// The Llama family of decoders, with the settings and tensor names of Hugging Face checkpoints:
// Llama 2, Llama 3, SmolLM2 and Qwen2.
#include <fh/fh.h>

namespace {

using namespace fh;

/// Llama 3 stretches the slow rotations by `factor`, leaves the fast ones, and blends those between.
struct RopeScaling {
  double factor;
  double low_frequency_factor;
  double high_frequency_factor;
  double original_context;
};

struct Config {
  int64_t vocabulary = 11;
  int64_t layers = 1;
  int64_t width = 8;
  int64_t feed_forward = 12;
  int64_t heads = 2;
  int64_t kv_heads = 1;
  int64_t head_width = 4;
  int64_t context = 16;
  double epsilon = 1e-6;
  double rope_theta = 10'000;
  std::optional<RopeScaling> rope_scaling;
  bool tied = false;
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  DType storage = f32;
  DType cache = f32;
  std::optional<TextTraining> training;
};

/// Memory is planned for the bounds, so prompts go in chunks and the context is modest unless asked for.
constexpr int64_t max_chunk = 512;
constexpr int64_t default_context = 4096;

std::optional<RopeScaling> read_rope_scaling(Settings& s) {
  Text table = "rope_parameters.";
  if (s.has("rope_scaling.rope_type") || s.has("rope_scaling.type")) table = "rope_scaling.";
  const Text type = s.string(text(table, "rope_type"), s.string(text(table, "type"), "default"));
  if (type == "default") return std::nullopt;
  require(type == "llama3", "the RoPE type '", type, "' is not supported; only 'default' and 'llama3' are");
  return RopeScaling{s.real(text(table, "factor")), s.real(text(table, "low_freq_factor")),
                     s.real(text(table, "high_freq_factor")),
                     s.real(text(table, "original_max_position_embeddings"))};
}

Config read_config(Settings& s) {
  const Text family = s.string("model_type", "llama");
  require(family == "llama" || family == "qwen2", "the model_type '", family, "' is not 'llama' or 'qwen2'");
  const Text activation = s.string("hidden_act", "silu");
  require(activation == "silu" || activation == "swish", "the activation '", activation, "' is not 'silu'");
  require(!s.flag("use_sliding_window", false), "use_sliding_window is not supported");

  Config c;
  c.vocabulary = s.size("vocab_size");
  c.layers = s.size("num_hidden_layers");
  c.width = s.size("hidden_size");
  c.feed_forward = s.size("intermediate_size");
  c.heads = s.size("num_attention_heads");
  c.kv_heads = s.size("num_key_value_heads", c.heads);
  c.head_width = s.size("head_dim", c.width / c.heads);
  c.context =
      s.size("context", std::min(default_context, s.size("max_position_embeddings", default_context)));
  c.epsilon = s.real("rms_norm_eps", c.epsilon);
  c.rope_theta = s.real("rope_theta", s.real("rope_parameters.rope_theta", c.rope_theta));
  c.rope_scaling = read_rope_scaling(s);
  c.tied = s.flag("tie_word_embeddings", false);
  c.output_bias = family == "llama" && s.flag("attention_bias", false);
  c.qkv_bias = family == "qwen2" || c.output_bias;
  c.mlp_bias = family == "llama" && s.flag("mlp_bias", false);
  c.storage = s.float_type("dtype", s.float_type("torch_dtype", f32));
  c.cache = s.float_type("kv_cache", f32);
  c.training = read_text_training(s, c.context);
  return c;
}

constexpr Tensor rope_frequencies(Model& m, const Config& c) {
  const Tensor plain = nn::rope_frequencies(m, c.head_width, c.rope_theta);
  if (!c.rope_scaling) return plain;
  const auto [factor, low, high, original_context] = *c.rope_scaling;
  const Tensor turns = plain * (original_context / (2 * std::numbers::pi));
  const Tensor kept = clamp((turns - low) / (high - low), 0, 1);
  return ((1 - kept) * plain / factor) + (kept * plain);
}

// x: [..., T, width]
constexpr Tensor self_attention(const Scope& s, Tensor x, const nn::Rotation& rotation,
                                const std::optional<nn::Cache>& cache, const Config& c) {
  const auto project = [&](const Text& name, int64_t heads) {
    return unflatten(nn::linear(s / name, x, heads * c.head_width, {c.qkv_bias}), -1, {heads, c.head_width});
  };
  // Without a cache, keys and values still pass through its type, so that both entries agree.
  const auto history = [&](const Text& name, Tensor latest) {
    return cache ? nn::remember(s, name, latest, *cache) : convert(convert(latest, c.cache), f32);
  };
  const Tensor queries = nn::rope(project("q_proj", c.heads), rotation);
  const Tensor keys = history("keys", nn::rope(project("k_proj", c.kv_heads), rotation));
  const Tensor values = history("values", project("v_proj", c.kv_heads));
  const Tensor mixed = attention(queries, keys, values, {.causal = true});
  return nn::linear(s / "o_proj", flatten(mixed, -2, -1), c.width, {c.output_bias});
}

constexpr Tensor feed_forward(const Scope& s, Tensor x, const Config& c) {
  const Tensor gate = nn::linear(s / "gate_proj", x, c.feed_forward, {c.mlp_bias});
  const Tensor up = nn::linear(s / "up_proj", x, c.feed_forward, {c.mlp_bias});
  return nn::linear(s / "down_proj", silu(gate) * up, c.width, {c.mlp_bias});
}

// tokens: [..., T]; the result: [..., T, width]
constexpr Tensor decoder(Model& m, Tensor tokens, const std::optional<nn::Cache>& cache, const Config& c,
                         const nn::Dropout& dropout = {}) {
  const Scope s = m.root() / "model";
  Dim past = 0;
  if (cache) past = cache->past;
  const nn::Rotation rotation = nn::rotation(m.range(past, past + tokens.extent(-1)), rope_frequencies(m, c));
  Tensor x = nn::embedding(s / "embed_tokens", tokens, c.vocabulary, c.width, Fill::normal(0.02));
  for (int64_t i = 0; i < c.layers; ++i) {
    const Scope layer = s / "layers" / i;
    const Tensor normed = nn::rms_norm(layer / "input_layernorm", x, c.epsilon);
    const Tensor attended = self_attention(layer / "self_attn", normed, rotation, cache, c);
    x = x + nn::dropout(layer / "self_attn", attended, dropout);
    const Tensor fed =
        feed_forward(layer / "mlp", nn::rms_norm(layer / "post_attention_layernorm", x, c.epsilon), c);
    x = x + nn::dropout(layer / "mlp", fed, dropout);
  }
  return x;
}

constexpr Tensor to_logits(const Scope& root, Tensor x, const Config& c) {
  const Scope head = root / (c.tied ? "model.embed_tokens" : "lm_head");
  return nn::linear(head, nn::rms_norm(root / "model" / "norm", x, c.epsilon), c.vocabulary);
}

constexpr void llama(Model& m, const Config& c) {
  m.store_parameters_as(c.storage);
  if (c.training) m.widen_parameters();

  const Entry next = m.entry("next");
  const Tensor chunk = next.input("tokens", i32, {m.dim("chunk", {.max = std::min(max_chunk, c.context)})});
  const nn::Cache cache{next, m.dim("past", {.min = 0, .max = c.context - 1}), c.context, c.cache};
  next.output("logits", to_logits(m.root(), at(decoder(m, chunk, cache, c), 0, -1), c));

  const Entry logits = m.entry("logits");
  const Tensor tokens = logits.input("tokens", i32, {m.dim("length", {.max = c.context})});
  logits.output("logits", to_logits(m.root(), decoder(m, tokens, std::nullopt, c), c));

  if (!c.training) return;
  add_text_training(m, *c.training, [&](Tensor rows, const nn::Dropout& dropout) {
    return to_logits(m.root(), decoder(m, rows, std::nullopt, c, dropout), c);
  });
}

static_assert(well_formed(llama, Config{}));

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { llama(m, read_config(m.settings())); });
}
