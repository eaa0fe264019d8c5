// The text model of Gemma 3 (Gemma Team, 2025). Five layers in six see only a sliding window, and rotate by
// a base of their own. Each block has a norm before it and one after it.
#include <fh/fh.h>

namespace {

using namespace fh;

struct Gemma {
  lm::Config decoder = {};
  lm::SelfAttention local = {.window = 3};
  List<bool> is_local = {true};
};

/// GGUF has no key for the scale, and llama.cpp knows the one model that differs by its depth.
double read_scale(lm::Source& source, const lm::Config& c) {
  const int64_t in_gguf = c.layers == 62 ? c.width / c.attention.heads : c.attention.head_width;
  return 1 / std::sqrt(source.positive("query_pre_attn_scalar", source.is_gguf() ? static_cast<double>(in_gguf) : 256));
}

lm::Rope read_local_rope(lm::Source& source, int64_t head_width) {
  const Text table = "rope_parameters.sliding_attention.";
  for (const char* key : {"rope_type", "type"}) source.require_string(text(table, key), "default");
  source.gguf().fix("rope.dimension_count_swa", head_width);
  const Text in_table = text(table, "rope_theta");
  return {head_width, source.positive(source.has(in_table) ? in_table : "rope_local_base_freq", "rope.freq_base_swa", 10'000)};
}

Gemma read_settings(Settings& s) {
  lm::Source source(s, {{.model_type = "gemma3_text", .architecture = "gemma3", .wrapper = "gemma3"}});
  source.gguf().name({{"model.layers.#.post_attention_layernorm", "blk.#.post_attention_norm"},
                      {"model.layers.#.pre_feedforward_layernorm", "blk.#.ffn_norm"},
                      {"model.layers.#.post_feedforward_layernorm", "blk.#.post_ffw_norm"}});
  // The published checkpoints state only what differs from these.
  lm::Config c = lm::read_config(source, {.vocabulary = 262'208,
                                          .layers = 26,
                                          .width = 2304,
                                          .heads = 8,
                                          .kv_heads = 4,
                                          .head_width = 256,
                                          .longest = 131'072,
                                          .tied = true,
                                          .rope = {.theta = source.is_gguf() ? 1e4 : 1e6, .table = "rope_parameters.full_attention"}});
  // llama.cpp's converter adds the 1 to the norms' weights.
  c.norm.adds_one = !source.is_gguf();
  source.gguf().forbid_writing();
  c.feed_forward = lm::read_feed_forward(source, 9216);
  c.feed_forward.activation = lm::FeedForward::Activation::gelu_tanh;
  c.embedding_scale = std::sqrt(static_cast<double>(c.width));
  c.logit_cap = source.gguf().real(source.key("final_logit_softcapping"), "final_logit_softcapping", 0);
  c.attention.qk_norm = true;
  c.attention.scale = read_scale(source, c);
  lm::read_attention_bias(source, c.attention);

  source.require_string("hidden_activation", "gelu_pytorch_tanh");
  source.require_string("use_bidirectional_attention", "false");
  source.refuse("attn_logit_softcapping");
  // transformers ignores this older spelling here, unless rope_type repeats it.
  if (!source.has("rope_scaling.rope_type")) source.refuse("rope_scaling.type");

  lm::SelfAttention local = c.attention;
  local.rope = read_local_rope(source, local.head_width);
  local.window = lm::read_window(source, 4096);
  const Text pattern = "attention.sliding_window_pattern";
  const int64_t period = local.window == 0 ? 1 : source.size("sliding_window_pattern", pattern, 6);
  return {c, local, lm::read_local_layers(source, c.layers, "sliding_attention", pattern, period)};
}

constexpr void gemma3(Model& m, const Gemma& g) {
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
  return fh::describe(argc, argv, [](Model& m) { gemma3(m, read_settings(m.settings())); });
}
