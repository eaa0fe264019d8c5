// The Llama family of decoders: Llama 2, Llama 3, SmolLM2, Qwen2 and Qwen3.
#include <fh/fh.h>

namespace {

using namespace fh;

lm::Config read_settings(Settings& s) {
  lm::Source source(s, {{"llama", "llama", true}, {"qwen2", "qwen2"}, {"qwen3", "qwen3"}});
  const Text& family = source.family().model_type;
  lm::Config c = lm::read_config(source);
  c.feed_forward = lm::read_feed_forward(source);
  lm::require_silu(source);
  c.attention.qk_norm = family == "qwen3";
  if (family == "qwen2")
    c.attention.qkv_bias = true;
  else
    lm::read_attention_bias(source, c.attention);
  if (family != "llama") return c;
  c.feed_forward.bias = source.flag("mlp_bias", source.gguf().holds("model.layers.0.mlp.up_proj.bias"));
  // Qwen's settings state a window even where none is used.
  lm::refuse_windows(source, c.context);
  return c;
}

constexpr void llama(Model& m, const lm::Config& c) {
  const auto run_layer = [&](const lm::Layer& layer, Tensor x) {
    const Tensor to_attend = layer.norm("input_layernorm", x);
    const Tensor attended = lm::self_attention(layer, to_attend, c.attention);
    x = x + layer.dropout("self_attn", attended);
    const Tensor to_feed = layer.norm("post_attention_layernorm", x);
    const Tensor fed = lm::feed_forward(layer / "mlp", to_feed, c.feed_forward);
    return x + layer.dropout("mlp", fed);
  };
  lm::add_decoder(m, c, run_layer);
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { llama(m, read_settings(m.settings())); });
}
