// gpt-oss (OpenAI, 2025). Every second layer sees only a short window, and each head has a learnt sink, which
// lets it attend to nothing. The experts are clamped SwiGLU blocks, and are published in MXFP4.
#include <fh/fh.h>

namespace {

using namespace fh;

struct GptOss {
  lm::Config decoder = {};
  lm::Mixture mixture = {{3, 2}, 4};
  int64_t window = 3;
  List<bool> is_local = {true};
  double alpha = 1.702;
  double limit = 7;
};

/// A checkpoint has the experts' matrices transposed, and the rows of the gate and the up projection
/// interleaved.
void name_experts(Settings& s, int64_t width) {
  const auto own = [](const auto&... name) { return text("*.mlp.experts.", name...); };
  TensorRules& tensors = s.tensors();
  for (const char* kind : {"gate_up_proj", "down_proj"}) {
    tensors.transpose_stack(own(kind), own(kind, ".weight"));
    tensors.rename(own(kind, "_bias"), own(kind, ".bias"));
  }
  for (const char* part : {".weight", ".bias"}) {
    tensors.split_alternate(own("gate_up_proj", part), own("gate_proj", part), width);
    tensors.rename(own("gate_up_proj", part), own("up_proj", part));
  }
}

GptOss read_settings(Settings& s) {
  lm::Source source(s, {{.model_type = "gpt_oss", .architecture = "gpt-oss", .has_experts = true}});
  source.gguf().name({{"model.layers.#.post_attention_layernorm", "blk.#.post_attention_norm"}});
  lm::Config c = lm::read_config(source, {.kv_heads = 8,
                                          .head_width = 64,
                                          .longest = 131'072,
                                          .epsilon = 1e-5,
                                          .rope = {.theta = 150'000, .gguf_truncates = false}});
  require(source.is_gguf() || s.has_table("rope_scaling") || s.has_table("rope_parameters"),
          "rope_scaling is missing; gpt-oss is published with YaRN");
  // llama.cpp's YaRN differs a little from this model's.
  source.gguf().forbid_writing();
  c.attention.qkv_bias = c.attention.output_bias = source.flag("attention_bias", true);
  c.attention.has_sinks = true;

  name_experts(s, source.size("intermediate_size", "expert_feed_forward_length"));
  lm::Mixture mixture = lm::read_mixture(source, {.router = "mlp.router", .width_key = "intermediate_size"});
  mixture.router.bias = true;
  return {c,
          mixture,
          lm::read_window(source, 128),
          lm::read_local_layers(source, c.layers, "sliding_attention", "attention.sliding_window_pattern", 2),
          source.positive("swiglu_alpha", 1.702),
          source.positive("swiglu_limit", 7)};
}

constexpr Tensor experts(const Scope& s, Tensor x, const GptOss& g) {
  const auto clamped_swiglu = [&](Tensor gate, Tensor up) {
    gate = minimum(gate, g.limit);
    return gate * sigmoid(gate * g.alpha) * (clamp(up, -g.limit, g.limit) + 1);
  };
  const nn::Routing routing = nn::route(s / "router", x, g.mixture.router);
  return nn::mixture(s / "experts", x, routing, g.mixture.width, {.bias = true}, clamped_swiglu);
}

constexpr void gpt_oss(Model& m, const GptOss& g) {
  const auto run_layer = [&](const lm::Layer& layer, Tensor x) {
    lm::SelfAttention kind = g.decoder.attention;
    if (g.is_local[layer.index()]) kind.window = g.window;
    x = x + layer.dropout("self_attn", lm::self_attention(layer, layer.norm("input_layernorm", x), kind));
    return x + layer.dropout("mlp", experts(layer / "mlp", layer.norm("post_attention_layernorm", x), g));
  };
  lm::add_decoder(m, g.decoder, run_layer);
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { gpt_oss(m, read_settings(m.settings())); });
}
