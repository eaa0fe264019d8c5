// The settings that decoders share, and their tensors' names in Hugging Face checkpoints and in GGUF files.
// The sizes default to tiny ones, which suit a static_assert.
#pragma once

#include "fh/lm/rope.h"
#include "fh/train/text.h"

namespace fh::lm {

struct Norm {
  double epsilon = 1e-6;
  bool adds_one = false; ///< multiplies by 1 + weight
};

struct SelfAttention {
  int64_t heads = 2;
  int64_t kv_heads = 1;
  int64_t head_width = 4;
  std::optional<Rope> rope = Rope(); ///< Without it, attention knows no positions.
  int64_t window = 0;                ///< If not 0, a token sees only so many, itself included.
  std::optional<double> scale = {};  ///< multiplies the scores; by default 1 / sqrt(head_width)
  bool qk_norm = false;
  bool qkv_bias = false;
  bool output_bias = false;
  bool is_fused = false; ///< "qkv_proj" gives the queries, the keys and the values
  bool is_gated = false; ///< "q_proj" also gives each head a gate, whose sigmoid multiplies its result
  double score_cap = 0;  ///< If not 0, the scores become cap * tanh(scores / cap).
  bool has_sinks = false;
  bool v_norm = false;                  ///< The values pass a norm that has no weight.
  bool values_from_keys = false;        ///< "k_proj" gives the values too.
  std::optional<int64_t> cache_of = {}; ///< If set, it attends to the keys and values of this earlier layer.
};

struct FeedForward {
  enum class Activation : uint8_t { silu, gelu_tanh };

  int64_t width = 12;
  Activation activation = Activation::silu;
  bool bias = false;
  bool is_fused = false; ///< "gate_up_proj" gives both halves
};

struct Config {
  int64_t vocabulary = 11;
  int64_t layers = 1;
  int64_t width = 8;
  int64_t longest = 16; ///< the context that the model was made for
  int64_t context = 16;
  int64_t chunk = 16; ///< the most tokens in one call of `next`
  Norm norm = {};
  SelfAttention attention = {};
  FeedForward feed_forward = {};
  bool tied = false;
  double embedding_scale = 1;
  double logit_divisor = 1;
  double logit_cap = 0; ///< If not 0, the logits become cap * tanh(logits / cap).
  DType storage = f32;
  DType cache = f32;
  Adapters adapters = {};
  std::optional<TextTraining> training = {};
};

/// Holds what transformers assumes of a family where config.json is silent. A size of 0 is required, or
/// follows from the others.
struct Defaults {
  int64_t vocabulary = 0;
  int64_t layers = 0;
  int64_t width = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_width = 0;
  int64_t longest = 4096;
  double epsilon = 1e-6;
  bool tied = false;
  RopeDefaults rope = {};
  List<Text> adapted = {"q_proj", "k_proj", "v_proj", "o_proj"};
  /// Whether a GGUF file's "attn_qkv" is to be cut into the three projections.
  bool splits_qkv = true;
  int64_t attending_layer = 0; ///< Where GGUF lists the heads of each layer, this one's are read.
};

} // namespace fh::lm

namespace fh::detail {

/// Memory is planned for the bounds, so prompts go in chunks and the context is modest unless asked for.
inline constexpr int64_t default_chunk = 512;
inline constexpr int64_t default_context = 4096;

/// Gives the default of a size: the family's own, if it has one, or else `derived`. A GGUF file always gets
/// `derived`, since llama.cpp has no defaults for each family.
inline int64_t usual(const lm::Source& source, int64_t of_family, int64_t derived) {
  return of_family != 0 && !source.is_gguf() ? of_family : derived;
}

/// Refuses the settings with which transformers or llama.cpp would compute something else in any family.
inline void refuse_variants(lm::Source& source) {
  Settings& s = source.settings();
  for (const Text& key : {source.key("is_causal"), source.gguf().key("attention.causal")})
    require(s.flag(key, true), key, " is false, but only causal attention is supported");
  require(!source.flag("use_sliding_window", false), "use_sliding_window is not supported");
  require(!s.has("prism.hadamard.version"),
          "prism.hadamard.version marks rotated weights, which are not supported");
  require(s.string("quantization_config.quant_method", "") != "bitnet",
          "the quantization_config.quant_method 'bitnet' is not supported");
}

/// A run of `paired_rows` rows of the queries and the keys is reordered in a GGUF file.
inline void name_decoder_tensors(lm::Source& source, int64_t paired_rows) {
  source.gguf().name({{"model.embed_tokens", "token_embd"},
                      {"model.layers.#.input_layernorm", "blk.#.attn_norm"},
                      {"model.layers.#.self_attn.q_proj", "blk.#.attn_q", paired_rows},
                      {"model.layers.#.self_attn.k_proj", "blk.#.attn_k", paired_rows},
                      {"model.layers.#.self_attn.v_proj", "blk.#.attn_v"},
                      {"model.layers.#.self_attn.qkv_proj", "blk.#.attn_qkv"},
                      {"model.layers.#.self_attn.q_norm", "blk.#.attn_q_norm"},
                      {"model.layers.#.self_attn.k_norm", "blk.#.attn_k_norm"},
                      {"model.layers.#.self_attn.sinks", "blk.#.attn_sinks.weight"},
                      {"model.layers.#.self_attn.o_proj", "blk.#.attn_output"},
                      {"model.layers.#.post_attention_layernorm", "blk.#.ffn_norm"},
                      {"model.norm", "output_norm"},
                      {"lm_head", "output"}});
  source.settings().tensors().add_prefix("model", {"embed_tokens", "layers", "norm"});
  // RoPE's frequencies are computed from the settings, so stored ones are not needed.
  source.settings().tensors().skip({"*.rotary_emb.inv_freq"});
}

/// A GGUF file counts the layers that predict further tokens among its blocks. They are not run.
inline int64_t read_layers(lm::Source& source, int64_t otherwise) {
  const int64_t blocks = source.small_size("num_hidden_layers", "block_count", otherwise);
  if (!source.is_gguf() || source.has("num_hidden_layers")) return blocks;
  const Text key = source.gguf().key("nextn_predict_layers");
  const int64_t unused = source.settings().integer(key, 0);
  require(unused >= 0 && unused < blocks && unused <= 64, key, " cannot be ", unused);
  for (int64_t block = blocks - unused; block < blocks; ++block)
    source.settings().tensors().skip({text("blk.", block, ".*")});
  return blocks - unused;
}

inline bool read_tying(lm::Source& source, bool otherwise) {
  Settings& s = source.settings();
  const bool is_stated = source.flag("tie_word_embeddings", otherwise || source.is_gguf()) ||
                         (source.is_wrapped() && s.flag("tie_word_embeddings", otherwise));
  return is_stated && !source.gguf().holds("lm_head.weight") &&
         s.tensors().tie("lm_head.weight", "model.embed_tokens.weight");
}

} // namespace fh::detail

namespace fh::lm {

/// Reads all but the blocks of a layer. GGUF names that were given before this call outrank the usual ones.
inline Config read_decoder(Source& source, const Defaults& family, int64_t paired_rows = 0) {
  Settings& s = source.settings();
  Config c;
  c.vocabulary =
      source.size("vocab_size", "vocab_size",
                  detail::usual(source, family.vocabulary, s.size("tokenizer.ggml.tokens.length", 0)));
  c.layers = detail::read_layers(source, detail::usual(source, family.layers, 0));
  c.width = source.size("hidden_size", "embedding_length", detail::usual(source, family.width, 0));
  c.longest = source.size("max_position_embeddings", "context_length", family.longest);
  c.context = s.size("context", std::min(detail::default_context, c.longest));
  c.chunk = std::min(s.size("chunk", detail::default_chunk), c.context);
  s.declare_neutral({"chunk"});
  c.norm.epsilon =
      source.gguf().real(source.key("rms_norm_eps"), "attention.layer_norm_rms_epsilon", family.epsilon);
  require(c.norm.epsilon >= 0 && c.norm.epsilon < infinity, "rms_norm_eps must be 0 or more, and finite");
  detail::refuse_variants(source);
  detail::name_decoder_tensors(source, paired_rows);

  c.tied = detail::read_tying(source, family.tied);
  c.storage = s.float_type("dtype", s.float_type("torch_dtype", f32));
  c.cache = nn::cache_type(s);
  c.adapters = read_adapters(s, family.adapted);
  c.training = read_text_training(s, c.context);
  return c;
}

/// Also reads the attention, for a family whose layers all have heads of one size.
inline Config read_config(Source& source, const Defaults& family = {}) {
  Settings& s = source.settings();
  Gguf& g = source.gguf();
  source.refuse("per_layer_config");
  const int64_t width =
      source.size("hidden_size", "embedding_length", detail::usual(source, family.width, 0));
  SelfAttention a;
  a.heads = source.small_size("num_attention_heads", "attention.head_count",
                              detail::usual(source, family.heads, 0));
  a.kv_heads = source.small_size("num_key_value_heads",
                                 source.of_layer("attention.head_count_kv", family.attending_layer),
                                 detail::usual(source, family.kv_heads, a.heads));
  a.head_width = source.small_size("head_dim", "attention.key_length",
                                   detail::usual(source, family.head_width, width / a.heads));
  g.fix("attention.value_length", a.head_width);
  const int64_t kv_width = a.kv_heads * a.head_width;
  if (family.splits_qkv)
    g.fuse(
        "blk.*.attn_qkv",
        {{"blk.*.attn_q", a.heads * a.head_width}, {"blk.*.attn_k", kv_width}, {"blk.*.attn_v", kv_width}});

  Config c = read_decoder(source, family, source.family().pairs_rows ? a.head_width : 0);
  if (family.rope.table == "rope_parameters")
    require(!s.has_table(source.key("rope_parameters.full_attention")),
            "rope_parameters.full_attention is not supported");
  a.rope = detail::RopeReader(source, family.rope, c.longest, c.context).read(a.head_width);
  const Text attending = text("model.layers.", family.attending_layer, ".self_attn.");
  a.qkv_bias = g.holds(text(attending, "q_proj.bias"));
  a.output_bias = g.holds(text(attending, "o_proj.bias"));
  c.attention = a;
  return c;
}

/// Reads the flag that gives all four projections a bias.
inline void read_attention_bias(Source& source, SelfAttention& attention) {
  if (source.flag("attention_bias", false)) attention.qkv_bias = attention.output_bias = true;
}

/// Reads "sliding_window". Where that is null or absent, and `otherwise` is 0, there is no window.
inline int64_t read_window(Source& source, int64_t otherwise = 0) {
  const Text in_gguf = "attention.sliding_window";
  if (source.has("sliding_window") || (!source.is_gguf() && otherwise != 0))
    return source.size("sliding_window", in_gguf, otherwise);
  const int64_t window = source.settings().integer(source.gguf().key(in_gguf), 0);
  require(window >= 0, source.gguf().key(in_gguf), " cannot be ", window);
  return window;
}

/// transformers would cut the cache of any family to these sizes, even one whose attention has no window.
inline void refuse_windows(Source& source, int64_t context,
                           const List<Text>& keys = {"sliding_window", "attention_chunk_size"}) {
  for (const Text& key : keys) {
    const int64_t size = source.settings().integer(source.key(key), context);
    require(size >= context, source.key(key), " is ", size, ", so the context cannot be ", context,
            "; give --context");
  }
}

/// Tells for each layer whether it is of the type `local`, and not "full_attention". Without "layer_types" or
/// GGUF's list `gguf_key`, all are but the last of each `period`.
inline List<bool> read_local_layers(Source& source, int64_t layers, const Text& local, const Text& gguf_key,
                                    int64_t period) {
  Settings& s = source.settings();
  const bool is_in_gguf = s.has(source.gguf().key(text(gguf_key, ".0")));
  const Text list = is_in_gguf ? source.gguf().key(gguf_key) : source.key("layer_types");
  const Text yes = is_in_gguf ? "true" : local;
  const Text no = is_in_gguf ? "false" : "full_attention";
  const bool is_listed = s.has(text(list, ".0"));
  List<bool> result;
  for (int64_t i = 0; i < layers; ++i) {
    const Text type = is_listed ? s.string(text(list, '.', i)) : Text();
    require(!is_listed || type == yes || type == no, list, '.', i, " is '", type, "', and not '", yes,
            "' or '", no, "'");
    result.push_back(is_listed ? type == yes : (i + 1) % period != 0);
  }
  return result;
}

/// Gives the GGUF names for a layer that has a norm after each block too. Call it before `read_config`.
inline void name_outer_norms(Source& source) {
  source.gguf().name({{"model.layers.#.post_attention_layernorm", "blk.#.post_attention_norm"},
                      {"model.layers.#.pre_feedforward_layernorm", "blk.#.ffn_norm"},
                      {"model.layers.#.post_feedforward_layernorm", "blk.#.post_ffw_norm"}});
}

/// Refuses an activation other than SiLU.
inline void require_silu(Source& source) {
  const Text activation = source.settings().string(source.key("hidden_act"), "silu");
  require(activation == "silu" || activation == "swish", "hidden_act: the activation '", activation,
          "' is not 'silu'");
}

/// Reads the width of a dense feed-forward block.
inline FeedForward read_feed_forward(Source& source, int64_t usual_width = 0) {
  source.gguf().name({{"model.layers.#.mlp.gate_proj", "blk.#.ffn_gate"},
                      {"model.layers.#.mlp.up_proj", "blk.#.ffn_up"},
                      {"model.layers.#.mlp.gate_up_proj", "blk.#.ffn_up"},
                      {"model.layers.#.mlp.down_proj", "blk.#.ffn_down"}});
  return {source.size("intermediate_size", source.of_layer("feed_forward_length", 0), usual_width)};
}

} // namespace fh::lm
