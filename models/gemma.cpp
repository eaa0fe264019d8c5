// Gemma 2 and the text model of Gemma 3 (Gemma Team, 2024 and 2025). Most layers see only a sliding window,
// and each block has a norm before it and one after it. Gemma 2 caps its scores. Gemma 3 normalises its
// queries and keys instead, and its windowed layers rotate by a base of their own.
#include <fh/fh.h>

namespace {

using namespace fh;

struct Gemma {
  lm::Config decoder = {};
  lm::SelfAttention local = {.window = 3};
  List<bool> is_local = {true};
};

/// Reads the scale of the scores, for which GGUF has no key. The 27B models scale by hidden_size / heads, and
/// all others by the width of a head. As llama.cpp does, this recognises them by their number of layers.
double read_scale(lm::Source& source, const lm::Config& c, int64_t layers_of_27b) {
  const int64_t in_gguf = c.layers == layers_of_27b ? c.width / c.attention.heads : c.attention.head_width;
  return 1 / std::sqrt(source.positive("query_pre_attn_scalar",
                                       source.is_gguf() ? static_cast<double>(in_gguf) : 256));
}

/// A config.json that has null for a cap means none, and one that lacks the key means the usual one. Settings
/// cannot tell the two apart.
double read_stated_cap(lm::Source& source, const Text& key) {
  require(source.is_gguf() || source.has(key), key, " is missing or null; give --set ", key, "=0 for no cap");
  return source.gguf().real(key, key, 0);
}

lm::Rope read_local_rope(lm::Source& source, int64_t head_width) {
  const Text table = "rope_parameters.sliding_attention.";
  for (const char* key : {"rope_type", "type"}) source.require_string(text(table, key), "default");
  source.gguf().fix("rope.dimension_count_swa", head_width);
  const Text in_table = text(table, "rope_theta");
  return {head_width, source.positive(source.has(in_table) ? in_table : "rope_local_base_freq",
                                      "rope.freq_base_swa", 10'000)};
}

Gemma read_settings(Settings& s) {
  lm::Source source(s, {{.model_type = "gemma3_text", .architecture = "gemma3", .wrapper = "gemma3"},
                        {.model_type = "gemma2", .architecture = "gemma2"}});
  const bool is_third = source.family().model_type != "gemma2";
  lm::name_outer_norms(source);
  // The published checkpoints state only what differs from these.
  lm::Defaults defaults{
      .layers = 26, .width = 2304, .heads = 8, .kv_heads = 4, .head_width = 256, .tied = true};
  defaults.vocabulary = is_third ? 262'208 : 256'000;
  defaults.longest = is_third ? 131'072 : 8192;
  if (is_third)
    defaults.rope = {.theta = source.is_gguf() ? 1e4 : 1e6, .table = "rope_parameters.full_attention"};
  lm::Config c = lm::read_config(source, defaults);
  // llama.cpp's converter adds the 1 to the norms' weights.
  c.norm.adds_one = !source.is_gguf();
  source.gguf().forbid_writing();
  c.feed_forward = lm::read_feed_forward(source, 9216);
  c.feed_forward.activation = lm::FeedForward::Activation::gelu_tanh;
  c.embedding_scale = std::sqrt(static_cast<double>(c.width));
  c.attention.scale = read_scale(source, c, is_third ? 62 : 46);
  lm::read_attention_bias(source, c.attention);
  source.require_string("hidden_activation", "gelu_pytorch_tanh");
  source.require_string("use_bidirectional_attention", "false");

  if (is_third) {
    c.attention.qk_norm = true;
    c.logit_cap = source.gguf().real(source.key("final_logit_softcapping"), "final_logit_softcapping", 0);
    // transformers reads these caps, but leaves them out, which llama.cpp does not.
    source.refuse("attn_logit_softcapping");
    if (source.is_wrapped()) source.refuse("final_logit_softcapping");
    // transformers ignores this older spelling here, unless rope_type repeats it.
    if (!source.has("rope_scaling.rope_type")) source.refuse("rope_scaling.type");
  } else {
    c.logit_cap = read_stated_cap(source, "final_logit_softcapping");
    c.attention.score_cap = read_stated_cap(source, "attn_logit_softcapping");
  }

  lm::SelfAttention local = c.attention;
  if (is_third) local.rope = read_local_rope(source, local.head_width);
  local.window = lm::read_window(source, 4096);
  const Text pattern = "attention.sliding_window_pattern";
  const int64_t period = is_third ? source.size("sliding_window_pattern", pattern, 6) : 2;
  return {
      c, local,
      lm::read_local_layers(source, c.layers, "sliding_attention", pattern, local.window == 0 ? 1 : period)};
}

constexpr void gemma(Model& m, const Gemma& g) {
  const lm::Config& c = g.decoder;
  const auto run_layer = [&](const lm::Layer& layer, Tensor x) {
    const lm::SelfAttention& kind = g.is_local[layer.index()] ? g.local : c.attention;
    const Tensor attended = lm::self_attention(layer, layer.norm("input_layernorm", x), kind);
    x = x + layer.dropout("self_attn", layer.norm("post_attention_layernorm", attended));
    const Tensor to_feed = layer.norm("pre_feedforward_layernorm", x);
    const Tensor fed = lm::feed_forward(layer / "mlp", to_feed, c.feed_forward);
    return x + layer.dropout("mlp", layer.norm("post_feedforward_layernorm", fed));
  };
  lm::add_decoder(m, c, run_layer);
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { gemma(m, read_settings(m.settings())); });
}
