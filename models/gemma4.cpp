// The text model of Gemma 4. It has Gemma 3's layer, with wider heads in the global layers. The small models
// give each layer an embedding of its own, and their last layers share earlier caches. The large ones take
// the values from the keys' projection, and may have experts beside the dense block.
#include <fh/fh.h>

namespace {

using namespace fh;

struct Blocks {
  lm::SelfAttention attention = {};
  lm::FeedForward feed_forward = {};
};

struct Gemma {
  lm::Config decoder = {};
  List<Blocks> layers = {Blocks()};
  lm::Mixture mixture = {};
  int64_t layer_input_width = 0; ///< 0 if the layers have no embeddings of their own
};

void name_tensors(lm::Source& source) {
  lm::name_outer_norms(source);
  const auto name = [&](const char* own, const char* in_gguf) {
    source.gguf().name({{text("model.layers.#.", own), text("blk.#.", in_gguf)}});
  };
  name("layer_scalar", "layer_output_scale.weight");
  name("per_layer_input_gate", "inp_gate");
  name("per_layer_projection", "proj");
  name("post_per_layer_input_norm", "post_norm");
  name("router.scale", "ffn_gate_inp.scale");
  name("router.per_expert_scale", "ffn_down_exps.scale");
  name("pre_feedforward_layernorm_2", "pre_ffw_norm_2");
  name("post_feedforward_layernorm_1", "post_ffw_norm_1");
  name("post_feedforward_layernorm_2", "post_ffw_norm_2");
  source.gguf().name({{"model.embed_tokens_per_layer", "per_layer_token_embd"},
                      {"model.per_layer_model_projection", "per_layer_model_proj"},
                      {"model.per_layer_projection_norm", "per_layer_proj_norm"}});
}

/// transformers saves what differs in the global layers under "per_layer_config", and the published
/// checkpoints under keys of their own. This gives the key that holds one layer's setting.
Text key_of_layer(lm::Source& source, int64_t layer, const Text& usual, const Text& of_global_layers) {
  const Text table = source.key("per_layer_config");
  const List<Text> keys = source.settings().keys_under(table);
  if (keys.empty()) return of_global_layers.empty() ? usual : of_global_layers;
  for (const Text& key : keys) {
    char* end = nullptr;
    const std::string rest(key.view().substr(table.view().size() + 1));
    const int64_t number = std::strtoll(rest.c_str(), &end, 10);
    const Text name = end;
    require(name == ".head_dim" || name == ".num_key_value_heads", key, " is not supported");
    if (number == layer && name == text('.', usual)) return text("per_layer_config.", rest.c_str());
  }
  return usual;
}

/// A global layer has the frequencies of a whole head, but all except the first few are 0.
lm::Rope read_rope(lm::Source& source, int64_t width, bool is_local) {
  const Text table = is_local ? "rope_parameters.sliding_attention." : "rope_parameters.full_attention.";
  source.require_string(text(table, "rope_type"), is_local ? "default" : "proportional");
  lm::Rope rope{width,
                source.positive(text(table, "rope_theta"), is_local ? "rope.freq_base_swa" : "rope.freq_base",
                                is_local ? 1e4 : 1e6)};
  if (is_local) return rope;
  if (source.is_gguf()) return {.width = width, .theta = rope.theta, .stored_divisors = "rope_freqs"};
  const bool is_stated = source.has(text(table, "rope_type"));
  const double share = source.positive(text(table, "partial_rotary_factor"), is_stated ? 1 : 0.25);
  require(share <= 1, source.key(text(table, "partial_rotary_factor")), " must be at most 1");
  const double factor = source.positive(text(table, "factor"), 1);
  const auto turning = static_cast<int64_t>(share * static_cast<double>(width) / 2);
  for (int64_t pair = 0; pair < width / 2; ++pair)
    rope.divisors.push_back(pair < turning ? factor : infinity);
  return rope;
}

lm::SelfAttention read_attention(lm::Source& source, int64_t layer, bool is_local) {
  lm::SelfAttention a{.scale = 1, .qk_norm = true, .v_norm = true};
  a.values_from_keys =
      !is_local &&
      (source.is_gguf() ? !source.gguf().holds(text("model.layers.", layer, ".self_attn.v_proj.weight"))
                        : source.flag("attention_k_eq_v", false));
  a.heads = source.small_size("num_attention_heads", "attention.head_count", 8);
  const bool has_own_heads = a.values_from_keys && source.has("num_global_key_value_heads");
  a.kv_heads = source.small_size(
      key_of_layer(source, layer, "num_key_value_heads", has_own_heads ? "num_global_key_value_heads" : ""),
      source.of_layer("attention.head_count_kv", layer), 4);
  const Text width_key = key_of_layer(source, layer, "head_dim", is_local ? "" : "global_head_dim");
  a.head_width = source.small_size(width_key, is_local ? "attention.key_length_swa" : "attention.key_length",
                                   width_key == "head_dim" ? 256 : 512);
  a.rope = read_rope(source, a.head_width, is_local);
  a.window = is_local ? lm::read_window(source, 512) : 0;
  lm::read_attention_bias(source, a);
  return a;
}

/// Each of the last layers attends to the cache of the last earlier layer of its type that has its own.
void share_caches(lm::Source& source, const List<bool>& is_local, List<Blocks>& layers) {
  const int64_t own = std::ssize(layers) - source.count("num_kv_shared_layers", "attention.shared_kv_layers");
  for (int64_t i = std::max<int64_t>(own, 0); i < std::ssize(layers); ++i) {
    int64_t earlier = own - 1;
    while (earlier >= 0 && is_local[earlier] != is_local[i]) --earlier;
    require(earlier >= 0, "num_kv_shared_layers leaves layer ", i,
            " no earlier layer of its type to share with");
    layers[i].attention.cache_of = earlier;
    if (source.flag("use_double_wide_mlp", false)) layers[i].feed_forward.width *= 2;
    for (const char* part : {"k", "v"})
      source.settings().tensors().skip(
          {text("model.layers.", i, ".self_attn.", part, "_*"), text("blk.", i, ".attn_", part, "*")});
  }
}

Gemma read_settings(Settings& s) {
  lm::Source source(
      s, {{.model_type = "gemma4_text", .architecture = "gemma4", .wrapper = "gemma4", .has_experts = true}});
  name_tensors(source);
  Gemma g{lm::read_decoder(
              source, {.vocabulary = 262'144, .layers = 30, .width = 2304, .longest = 131'072, .tied = true}),
          {}};
  // A GGUF file lists sizes for each layer, which cannot be written.
  source.gguf().forbid_writing();
  lm::Config& c = g.decoder;
  c.attention.rope.reset();
  c.embedding_scale = std::sqrt(static_cast<double>(c.width));
  c.logit_cap = source.gguf().real(source.key("final_logit_softcapping"), "final_logit_softcapping", 0);
  source.require_string("hidden_activation", "gelu_pytorch_tanh");
  source.require_string("use_bidirectional_attention", "vision");
  g.layer_input_width = source.count("hidden_size_per_layer_input", "embedding_length_per_layer_input", 256);
  if (source.flag("enable_moe_block", source.gguf().holds("blk.0.ffn_gate_inp.weight")))
    g.mixture = lm::read_mixture(
        source, {.router = "router.proj", .experts = "experts", .chosen_key = "top_k_experts"});

  List<bool> is_local =
      lm::read_local_layers(source, c.layers, "sliding_attention", "attention.sliding_window_pattern", 6);
  // transformers makes the last layer a global one, whatever the settings say.
  if (!source.is_gguf()) is_local.back() = false;
  lm::FeedForward dense = lm::read_feed_forward(source, 9216);
  dense.activation = lm::FeedForward::Activation::gelu_tanh;
  for (int64_t i = 0; i < c.layers; ++i) {
    dense.width = source.size("intermediate_size", source.of_layer("feed_forward_length", i), 9216);
    g.layers.push_back({read_attention(source, i, is_local[i]), dense});
  }
  share_caches(source, is_local, g.layers);
  return g;
}

/// Gives each layer's own input, [..., layers, width]: an embedding of the token, and a projection of the
/// main one.
Tensor layer_inputs(const lm::Layer& first, Tensor embedded, const Gemma& g) {
  const lm::Config& c = g.decoder;
  const Scope s = first.root() / "model";
  const Shape each = {c.layers, g.layer_input_width};
  const int64_t width = c.layers * g.layer_input_width;
  const Tensor own =
      nn::embedding(s / "embed_tokens_per_layer", first.tokens(), c.vocabulary, width, Fill::normal(0.02));
  const Tensor projected = nn::linear(s / "per_layer_model_projection", embedded, width) / c.embedding_scale;
  const Tensor normed = lm::rms_norm(s / "per_layer_projection_norm", unflatten(projected, -1, each), c.norm);
  return (normed + unflatten(own * std::sqrt(static_cast<double>(g.layer_input_width)), -1, each)) /
         std::numbers::sqrt2;
}

constexpr Tensor experts(const lm::Layer& layer, Tensor x, const Gemma& g) {
  const lm::Config& c = g.decoder;
  const Scope router = layer / "router";
  const Tensor scale = router.parameter("scale", {c.width}, Fill::constant(1)) / c.embedding_scale;
  nn::Routing routing = nn::route(router / "proj", lm::normalised(x, c.norm) * scale, g.mixture.router);
  routing.weights *=
      gather(router.parameter("per_expert_scale", {routing.experts}, Fill::constant(1)), routing.chosen);
  return nn::mixture(layer / "experts", layer.norm("pre_feedforward_layernorm_2", x), routing,
                     g.mixture.width, {}, [](Tensor gate, Tensor up) { return gelu_tanh(gate) * up; });
}

void gemma4(Model& m, const Gemma& g) {
  Tensor inputs;
  const auto run_layer = [&](const lm::Layer& layer, Tensor x) {
    const Blocks& own = g.layers[layer.index()];
    if (g.layer_input_width != 0 && layer.index() == 0) inputs = layer_inputs(layer, x, g);
    const Tensor attended = lm::self_attention(layer, layer.norm("input_layernorm", x), own.attention);
    x += layer.dropout("self_attn", layer.norm("post_attention_layernorm", attended));

    Tensor fed =
        lm::feed_forward(layer / "mlp", layer.norm("pre_feedforward_layernorm", x), own.feed_forward);
    if (g.mixture.exists()) {
      fed = layer.norm("post_feedforward_layernorm_1", fed);
      fed += layer.norm("post_feedforward_layernorm_2", experts(layer, x, g));
    }
    x += layer.dropout("mlp", layer.norm("post_feedforward_layernorm", fed));

    if (g.layer_input_width != 0) {
      const Tensor gate = gelu_tanh(nn::linear(layer / "per_layer_input_gate", x, g.layer_input_width));
      const Tensor added =
          nn::linear(layer / "per_layer_projection", gate * at(inputs, -2, layer.index()), g.decoder.width);
      x += layer.norm("post_per_layer_input_norm", added);
    }
    const Tensor scalar = layer.parameter("layer_scalar", {1}, Fill::constant(1));
    (layer / "layer_scalar").freeze();
    return x * scalar;
  };
  lm::add_decoder(m, g.decoder, run_layer);
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { gemma4(m, read_settings(m.settings())); });
}
