// Mistral (Jiang et al., 2023): Llama's layer, in which a token may see only a sliding window. llama.cpp's
// converter gives it the architecture "llama", and drops the window.
#include <fh/fh.h>

namespace {

using namespace fh;

lm::Config read_settings(Settings& s) {
  lm::Source source(s, {{.model_type = "mistral", .architecture = "llama", .pairs_rows = true}});
  lm::Config c = lm::read_config(source, {.longest = 131'072});
  c.feed_forward = lm::read_feed_forward(source);
  lm::require_silu(source);
  c.attention.window = lm::read_window(source);
  // transformers takes such a checkpoint for Ministral, whose layers differ in their windows.
  source.refuse("layer_types");
  lm::refuse_windows(source, c.context, {"attention_chunk_size"});
  // A reader of the architecture "llama" would ignore the window.
  if (c.attention.window != 0) source.gguf().forbid_writing();
  return c;
}

constexpr void mistral(Model& m, const lm::Config& c) {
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
  return fh::describe(argc, argv, [](Model& m) { mistral(m, read_settings(m.settings())); });
}
