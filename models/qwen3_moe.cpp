// Qwen3-MoE (Qwen Team, 2025): Qwen3's layer, in which a mixture of experts takes the place of the dense
// block.
#include <fh/fh.h>

namespace {

using namespace fh;

struct Qwen {
  lm::Config decoder = {};
  lm::Mixture mixture = {{3, 2}, 4};
  List<bool> is_sparse = {true};
};

Qwen read_settings(Settings& s) {
  lm::Source source(s, {{.model_type = "qwen3_moe", .architecture = "qwen3moe", .has_experts = true}});
  lm::Config c = lm::read_config(source, {.kv_heads = 4, .longest = 32'768});
  c.attention.qk_norm = true;
  lm::read_attention_bias(source, c.attention);
  lm::require_silu(source);
  c.feed_forward = lm::read_feed_forward(source, 6144);
  lm::Mixture mixture = lm::read_mixture(source);
  mixture.router.renormalises = source.flag("norm_topk_prob", source.is_gguf());

  const int64_t step = s.size("decoder_sparse_step", 1);
  List<bool> is_sparse;
  for (int64_t i = 0; i < c.layers; ++i) is_sparse.push_back((i + 1) % step == 0);
  for (const Text& key : s.elements("mlp_only_layers"))
    if (const int64_t layer = s.integer(key); layer >= 0 && layer < c.layers) is_sparse[layer] = false;
  // llama.cpp always renormalises, and has experts in every layer.
  if (!mixture.router.renormalises || std::ranges::count(is_sparse, false) != 0)
    source.gguf().forbid_writing();
  return {c, mixture, is_sparse};
}

constexpr Tensor feed(const lm::Layer& layer, Tensor x, const Qwen& q) {
  const Scope s = layer / "mlp";
  if (!q.is_sparse[layer.index()]) return lm::feed_forward(s, x, q.decoder.feed_forward);
  return nn::mixture(s / "experts", x, nn::route(s / "gate", x, q.mixture.router), q.mixture.width);
}

constexpr void qwen3_moe(Model& m, const Qwen& q) {
  const auto run_layer = [&](const lm::Layer& layer, Tensor x) {
    const Tensor attended = lm::self_attention(layer, layer.norm("input_layernorm", x), q.decoder.attention);
    x = x + layer.dropout("self_attn", attended);
    return x + layer.dropout("mlp", feed(layer, layer.norm("post_attention_layernorm", x), q));
  };
  lm::add_decoder(m, q.decoder, run_layer);
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { qwen3_moe(m, read_settings(m.settings())); });
}
