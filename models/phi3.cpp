// Phi-3 (Abdin et al., 2024) and Phi-4: Llama's layer with fused projections. It may have a sliding window,
// rotate only part of a head, and reach a long context by LongRoPE.
#include <fh/fh.h>

namespace {

using namespace fh;

lm::Config read_settings(Settings& s) {
  lm::Source source(s, {{.model_type = "phi3", .architecture = "phi3"}});
  lm::Config c = lm::read_config(
      source, {.epsilon = 1e-5,
               .rope = {.partial = 1.0, .original_context = 4096, .yarn_means_longrope = true},
               .adapted = {"qkv_proj", "o_proj"},
               .splits_qkv = false});
  c.feed_forward = lm::read_feed_forward(source);
  lm::require_silu(source);
  c.attention.is_fused = c.feed_forward.is_fused = true;
  c.attention.window = lm::read_window(source);
  source.refuse("layer_types");
  lm::refuse_windows(source, c.context, {"attention_chunk_size"});
  return c;
}

constexpr void phi3(Model& m, const lm::Config& c) {
  const auto run_layer = [&](const lm::Layer& layer, Tensor x) {
    const Tensor attended = lm::self_attention(layer, layer.norm("input_layernorm", x), c.attention);
    x = x + layer.dropout("self_attn", attended);
    const Tensor to_feed = layer.norm("post_attention_layernorm", x);
    return x + layer.dropout("mlp", lm::feed_forward(layer / "mlp", to_feed, c.feed_forward));
  };
  lm::add_decoder(m, c, run_layer);
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { phi3(m, read_settings(m.settings())); });
}
