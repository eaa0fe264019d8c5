// Granite 3 (IBM, 2024): Llama's layer with the four multipliers of maximal update parametrisation. They scale
// the embeddings, the scores, what each block adds to the residual, and the logits.
#include <fh/fh.h>

namespace {

using namespace fh;

struct Granite {
  lm::Config decoder = {};
  double residual_scale = 1;
};

Granite read_settings(Settings& s) {
  lm::Source source(s, {{.model_type = "granite", .architecture = "granite", .pairs_rows = true}});
  lm::Config c = lm::read_config(source, {.longest = 2048});
  lm::read_attention_bias(source, c.attention);
  lm::require_silu(source);
  lm::refuse_windows(source, c.context);
  const Text rotates = source.gguf().key("rope.scaling.finetuned");
  require(s.flag(rotates, true), rotates, " is false, but attention without positions is not supported");

  c.feed_forward = lm::read_feed_forward(source);
  c.feed_forward.bias = source.flag("mlp_bias", source.gguf().holds("model.layers.0.mlp.up_proj.bias"));

  // Without a multiplier, transformers leaves the scores as they are, and llama.cpp scales them as usual.
  const double usual_scale = source.is_gguf() ? 1 / std::sqrt(static_cast<double>(c.attention.head_width)) : 1;
  c.attention.scale = source.positive("attention_multiplier", "attention.scale", usual_scale);
  c.embedding_scale = source.positive("embedding_multiplier", "embedding_scale", 1);
  c.logit_divisor = source.positive("logits_scaling", "logit_scale", 1);
  return {c, source.positive("residual_multiplier", "residual_scale", 1)};
}

constexpr void granite(Model& m, const Granite& g) {
  const lm::Config& c = g.decoder;
  const auto run_layer = [&](const lm::Layer& layer, Tensor x) {
    const Tensor attended = lm::self_attention(layer, layer.norm("input_layernorm", x), c.attention);
    x = x + (layer.dropout("self_attn", attended) * g.residual_scale);
    const Tensor to_feed = layer.norm("post_attention_layernorm", x);
    const Tensor fed = lm::feed_forward(layer / "mlp", to_feed, c.feed_forward);
    return x + (layer.dropout("mlp", fed) * g.residual_scale);
  };
  lm::add_decoder(m, c, run_layer);
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { granite(m, read_settings(m.settings())); });
}
