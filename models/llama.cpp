// The Llama family of decoders, with the settings and tensor names of Hugging Face checkpoints and of GGUF
// files: Llama 2, Llama 3, SmolLM2, Qwen2 and Qwen3.
#include <fh/fh.h>

#include <cmath>

namespace {

using namespace fh;

/// Llama 3 stretches the slow rotations by `factor`, leaves the fast ones, and blends those between.
struct RopeScaling {
  double factor;
  double low;
  double high;
  double original_context;

  /// The frequency may be a number or a tensor.
  constexpr auto stretch(const auto& frequency) const {
    using std::clamp;
    const auto turns = frequency * (original_context / (2 * std::numbers::pi));
    const auto kept = clamp((turns - low) / (high - low), 0.0, 1.0);
    return ((1 - kept) * frequency / factor) + (kept * frequency);
  }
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
  bool qk_norm = false;
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  DType storage = f32;
  DType cache = f32;
  Adapters adapters;
  std::optional<TextTraining> training;
};

/// Memory is planned for the bounds, so prompts go in chunks and the context is modest unless asked for.
constexpr int64_t max_chunk = 512;
constexpr int64_t default_context = 4096;

/// Refuses the settings with which transformers or llama.cpp would compute something else.
void refuse_variants(Settings& s, const Gguf& g, int64_t context) {
  const Text activation = s.string("hidden_act", "silu");
  require(activation == "silu" || activation == "swish", "the activation '", activation, "' is not 'silu'");
  for (const Text& key : {Text("is_causal"), g.key("attention.causal")})
    require(s.flag(key, true), key, " is false, but only causal attention is supported");
  require(!s.flag("use_sliding_window", false), "use_sliding_window is not supported");
  // Qwen's settings state a window even where none is used.
  if (g.architecture() == "llama")
    for (const char* key : {"sliding_window", "attention_chunk_size"})
      require(s.integer(key, context) >= context, key, " is ", s.integer(key, context),
              ", so the context cannot be ", context, "; give --context");
  for (const Text& key : {Text("partial_rotary_factor"), Text("rope_scaling.partial_rotary_factor"),
                          Text("rope_parameters.partial_rotary_factor"), g.key("rope.scaling.attn_factor")})
    require(s.real(key, 1) == 1, key, " is ", s.string(key, ""), ", but only 1 is supported");
  for (const char* key : {"per_layer_config", "rope_parameters.full_attention"})
    require(!s.has_table(key), key, " is not supported");
  require(!s.has("prism.hadamard.version"),
          "prism.hadamard.version marks rotated weights, which are not supported");
  require(s.string("quantization_config.quant_method", "") != "bitnet",
          "the quantization_config.quant_method 'bitnet' is not supported");
}

/// The top-level key wins over the tables' keys, because loading a config.json already puts the value that
/// transformers would take there.
double read_rope_theta(Settings& s, Gguf& g, double otherwise) {
  const double in_table = s.real("rope_scaling.rope_theta", s.real("rope_parameters.rope_theta", otherwise));
  return g.real("rope_theta", "rope.freq_base", in_table);
}

std::optional<RopeScaling> read_rope_scaling(Settings& s, const Gguf& g, int64_t longest) {
  Text table = "rope_parameters.";
  if (s.has("rope_scaling.rope_type") || s.has("rope_scaling.type")) table = "rope_scaling.";
  Text type = s.string(text(table, "rope_type"), s.string(text(table, "type"), "default"));
  const double factor = s.real(g.key("rope.scaling.factor"), s.real(g.key("rope.scale_linear"), 1));
  if (factor != 0 && factor != 1) type = s.string(g.key("rope.scaling.type"), "linear");
  if (type == "default" || type == "none") return std::nullopt;
  require(type == "llama3", "the RoPE type '", type, "' is not supported; only 'default' and 'llama3' are");
  const Text original = "original_max_position_embeddings";
  return RopeScaling{s.real(text(table, "factor")), s.real(text(table, "low_freq_factor")),
                     s.real(text(table, "high_freq_factor")),
                     s.real(original, s.real(text(table, original), static_cast<double>(longest)))};
}

/// In GGUF files of the architecture llama, RoPE pairs adjacent elements, and Llama 3's scaling is stored as
/// a divisor for each pair.
void name_in_gguf(Gguf& g, const Config& c) {
  const int64_t paired_rows = g.architecture() == "llama" ? c.head_width : 0;
  g.name({{"model.embed_tokens", "token_embd"},
          {"model.layers.#.input_layernorm", "blk.#.attn_norm"},
          {"model.layers.#.self_attn.q_proj", "blk.#.attn_q", paired_rows},
          {"model.layers.#.self_attn.k_proj", "blk.#.attn_k", paired_rows},
          {"model.layers.#.self_attn.q_norm", "blk.#.attn_q_norm"},
          {"model.layers.#.self_attn.k_norm", "blk.#.attn_k_norm"},
          {"model.layers.#.self_attn.v_proj", "blk.#.attn_v"},
          {"model.layers.#.self_attn.o_proj", "blk.#.attn_output"},
          {"model.layers.#.post_attention_layernorm", "blk.#.ffn_norm"},
          {"model.layers.#.mlp.gate_proj", "blk.#.ffn_gate"},
          {"model.layers.#.mlp.up_proj", "blk.#.ffn_up"},
          {"model.layers.#.mlp.down_proj", "blk.#.ffn_down"},
          {"model.norm", "output_norm"},
          {"lm_head", "output"}});
  const int64_t kv_width = c.kv_heads * c.head_width;
  g.fuse("blk.*.attn_qkv",
         {{"blk.*.attn_q", c.heads * c.head_width}, {"blk.*.attn_k", kv_width}, {"blk.*.attn_v", kv_width}});
  if (!c.rope_scaling) return;
  List<double> divisors;
  for (int64_t i = 0; i < c.head_width; i += 2) {
    const double plain = std::pow(c.rope_theta, -static_cast<double>(i) / static_cast<double>(c.head_width));
    divisors.push_back(plain / c.rope_scaling->stretch(plain));
  }
  g.supply("rope_freqs.weight", divisors);
}

Config read_config(Settings& s) {
  Gguf g(s, "model_type", "llama");
  const Text& family = g.architecture();
  require(family == "llama" || family == "qwen2" || family == "qwen3", "the ",
          g.is_source() ? "architecture" : "model_type", " '", family,
          "' is not 'llama', 'qwen2' or 'qwen3'");

  Config c;
  c.vocabulary = g.size("vocab_size", "vocab_size", s.size("tokenizer.ggml.tokens.length", 0));
  c.layers = g.size("num_hidden_layers", "block_count");
  c.width = g.size("hidden_size", "embedding_length");
  c.feed_forward = g.size("intermediate_size", "feed_forward_length");
  c.heads = g.size("num_attention_heads", "attention.head_count");
  c.kv_heads = g.size("num_key_value_heads", "attention.head_count_kv", c.heads);
  c.head_width = g.size("head_dim", "attention.key_length", c.width / c.heads);
  g.fix("attention.value_length", c.head_width);
  g.fix("rope.dimension_count", c.head_width);
  g.fix("expert_count", 0);
  g.fix("nextn_predict_layers", 0);
  const int64_t longest = g.size("max_position_embeddings", "context_length", default_context);
  c.context = s.size("context", std::min(default_context, longest));
  refuse_variants(s, g, c.context);
  c.epsilon = g.real("rms_norm_eps", "attention.layer_norm_rms_epsilon", c.epsilon);
  c.rope_theta = read_rope_theta(s, g, c.rope_theta);
  c.rope_scaling = read_rope_scaling(s, g, longest);
  if (!c.rope_scaling) s.declare_neutral({"max_position_embeddings", g.key("context_length")});
  name_in_gguf(g, c);
  s.tensors().add_prefix("model", {"embed_tokens", "layers", "norm"});
  // RoPE's frequencies are computed from the settings, so stored ones are not needed.
  s.tensors().skip({"*.rotary_emb.inv_freq"});
  if (c.rope_scaling) s.tensors().skip({"rope_freqs.weight"});
  c.tied = s.flag("tie_word_embeddings", g.is_source()) && !g.holds("lm_head.weight") &&
           s.tensors().tie("lm_head.weight", "model.embed_tokens.weight");
  c.qk_norm = family == "qwen3";
  const bool attention_bias = family != "qwen2" && s.flag("attention_bias", false);
  c.output_bias = attention_bias || g.holds("model.layers.0.self_attn.o_proj.bias");
  c.qkv_bias = family == "qwen2" || attention_bias || g.holds("model.layers.0.self_attn.q_proj.bias");
  c.mlp_bias = family == "llama" && s.flag("mlp_bias", g.holds("model.layers.0.mlp.up_proj.bias"));
  c.storage = s.float_type("dtype", s.float_type("torch_dtype", f32));
  c.cache = nn::cache_type(s);
  c.adapters = read_adapters(s, {"q_proj", "k_proj", "v_proj", "o_proj"});
  c.training = read_text_training(s, c.context);
  return c;
}

constexpr Tensor rope_frequencies(Model& m, const Config& c) {
  const Tensor plain = nn::rope_frequencies(m, c.head_width, c.rope_theta);
  if (c.rope_scaling) return c.rope_scaling->stretch(plain);
  const Scope s = m.root() / "rope_freqs";
  if (!s.in_checkpoint("weight")) return plain;
  const Tensor divisors = s.parameter("weight", {c.head_width / 2}, Fill::constant(1));
  s.freeze();
  return plain / divisors;
}

struct Rotations {
  nn::Rotation latest; ///< rotates by this call's positions
  nn::Rotation all;
};

/// `x` is [..., T, width].
constexpr Tensor self_attention(const Scope& s, Tensor x, const Rotations& by,
                                const std::optional<nn::Cache>& cache, const Config& c) {
  const auto project = [&](const Text& name, int64_t heads, bool bias) {
    const Tensor y = unflatten(nn::linear(s / text(name, "_proj"), x, heads * c.head_width, {bias}), -1,
                               {heads, c.head_width});
    return c.qk_norm && name != "v" ? nn::rms_norm(s / text(name, "_norm"), y, c.epsilon) : y;
  };
  // Without a cache, keys and values still pass through its type, so that both entries agree.
  const auto history = [&](const Text& name, Tensor latest) {
    return cache ? nn::remember(s, name, latest, *cache) : nn::as_cached(latest, c.cache);
  };
  // Qwen2's keys have biases in the hundreds, next to which 8 bits of precision lose the rest of a key. So
  // such a cache holds the keys without their biases, which are rotated and added as the cache is read.
  const bool bias_is_apart = c.qkv_bias && !c.qk_norm && (c.cache == i8 || c.cache == bf16);
  const Tensor queries = nn::rope(project("q", c.heads, c.qkv_bias), by.latest);
  Tensor keys = history("keys", nn::rope(project("k", c.kv_heads, c.qkv_bias && !bias_is_apart), by.latest));
  if (bias_is_apart) {
    const Tensor bias =
        (s / "k_proj").parameter("bias", {c.kv_heads * c.head_width}, fan_in_uniform(c.width));
    keys = keys + nn::rope(reshape(bias, {c.kv_heads, c.head_width}), by.all);
  }
  const Tensor values = history("values", project("v", c.kv_heads, c.qkv_bias));
  const Tensor mixed = attention(queries, keys, values, {.causal = true});
  return named(s, nn::linear(s / "o_proj", flatten(mixed, -2, -1), c.width, {c.output_bias}));
}

constexpr Tensor feed_forward(const Scope& s, Tensor x, const Config& c) {
  const Tensor gate = nn::linear(s / "gate_proj", x, c.feed_forward, {c.mlp_bias});
  const Tensor up = nn::linear(s / "up_proj", x, c.feed_forward, {c.mlp_bias});
  return named(s, nn::linear(s / "down_proj", named(s / "act_fn", silu(gate)) * up, c.width, {c.mlp_bias}));
}

/// Maps tokens [..., T] to hidden states [..., T, width].
constexpr Tensor decoder(Model& m, Tensor tokens, const std::optional<nn::Cache>& cache, const Config& c,
                         const nn::Dropout& dropout = {}) {
  const Scope s = m.root() / "model";
  Dim past = 0;
  if (cache) past = cache->past;
  const auto rotation_from = [&](const Dim& first) {
    return nn::rotation(m.range(first, past + tokens.extent(-1)), rope_frequencies(m, c));
  };
  const Rotations rotations{rotation_from(past), rotation_from(0)};
  Tensor x = nn::embedding(s / "embed_tokens", tokens, c.vocabulary, c.width, Fill::normal(0.02));
  for (int64_t i = 0; i < c.layers; ++i) {
    const Scope layer = s / "layers" / i;
    const Tensor normed = nn::rms_norm(layer / "input_layernorm", x, c.epsilon);
    const Tensor attended = self_attention(layer / "self_attn", normed, rotations, cache, c);
    x = x + nn::dropout(layer / "self_attn", attended, dropout);
    const Tensor fed =
        feed_forward(layer / "mlp", nn::rms_norm(layer / "post_attention_layernorm", x, c.epsilon), c);
    x = named(layer, x + nn::dropout(layer / "mlp", fed, dropout));
  }
  return x;
}

constexpr Tensor to_logits(const Scope& root, Tensor x, const Config& c) {
  const Scope head = root / (c.tied ? "model.embed_tokens" : "lm_head");
  return named("lm_head",
               nn::linear(head, nn::rms_norm(root / "model" / "norm", x, c.epsilon), c.vocabulary));
}

constexpr void llama(Model& m, const Config& c) {
  m.store_parameters_as(c.storage);
  m.adapt(c.adapters);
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

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { llama(m, read_config(m.settings())); });
}
