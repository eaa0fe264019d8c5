// Granite 3 and 4 (IBM, 2024 and 2025): Llama's layer with the four multipliers of maximal update
// parametrisation. They scale the embeddings, the scores, what each block adds to the residual, and the
// logits. A layer may have a mixture of experts, a dense block, or both. In the hybrids, most layers have
// Mamba-2 in place of attention.
#include <fh/fh.h>

namespace {

using namespace fh;

struct Granite {
  lm::Config decoder = {};
  double residual_scale = 1;
  lm::Mixture mixture = {};
  Text dense = "mlp"; ///< the scope of the dense block; empty if there is none
  nn::Mamba2 mamba = {};
  List<bool> is_recurrent = {false};
};

/// Training runs the recurrence in its chunked form, with chunks of this many steps.
constexpr int64_t training_chunk = 32;

/// GGUF marks a recurrent layer by giving it no heads of keys.
List<bool> read_recurrent_layers(lm::Source& source) {
  Settings& s = source.settings();
  List<bool> result;
  if (source.is_gguf()) {
    for (const Text& key : s.elements(source.gguf().key("attention.head_count_kv")))
      result.push_back(s.integer(key) == 0);
    return result;
  }
  for (const Text& key : s.elements("layer_types")) {
    const Text type = s.string(key);
    result.push_back(type == "mamba" || type == "linear_attention");
    require(result.back() || type == "attention" || type == "full_attention", key, " is '", type,
            "', and not 'mamba' or 'attention'");
  }
  return result;
}

nn::Mamba2 read_mamba(lm::Source& source, const lm::Config& c) {
  Settings& s = source.settings();
  Gguf& g = source.gguf();
  const auto name = [&](const char* own, const char* in_gguf) {
    g.name({{text("model.layers.#.mamba.", own), text("blk.#.ssm_", in_gguf)}});
  };
  name("in_proj", "in");
  name("conv1d", "conv1d");
  name("dt_bias", "dt.bias");
  name("A", "a");
  name("D", "d");
  name("norm", "norm");
  name("out_proj", "out");
  const int64_t inner =
      source.is_gguf() ? s.size(g.key("ssm.inner_size")) : s.size("mamba_expand", 2) * c.width;
  const int64_t heads = source.size("mamba_n_heads", "ssm.time_step_rank", 128);
  const int64_t groups = source.size("mamba_n_groups", "ssm.group_count", 1);
  require(inner % heads == 0 && heads % groups == 0, "mamba_n_heads is ", heads, ", which must divide the ",
          inner, " channels, and be a multiple of mamba_n_groups");
  return {.heads = heads,
          .head_width = inner / heads,
          .groups = groups,
          .state_size = source.size("mamba_d_state", "ssm.state_size", 256),
          .conv_size = source.size("mamba_d_conv", "ssm.conv_kernel", 4),
          .epsilon = c.norm.epsilon,
          .min_dt = s.real("time_step_limit.0", 0),
          .max_dt = s.real("time_step_limit.1", infinity),
          .bias = source.flag("mamba_proj_bias", false),
          .conv_bias = source.flag("mamba_conv_bias", true),
          .is_converted = source.is_gguf()};
}

void read_blocks(lm::Source& source, bool is_hybrid, Granite& g) {
  TensorRules& tensors = source.settings().tensors();
  if (source.family().has_experts && source.count("num_local_experts", "expert_count", 8) != 0) {
    tensors.rename("*.block_sparse_moe.input_linear.weight", "*.block_sparse_moe.experts.gate_up_proj");
    tensors.rename("*.block_sparse_moe.output_linear.weight", "*.block_sparse_moe.experts.down_proj");
    tensors.rename("*.block_sparse_moe.router.layer.weight", "*.block_sparse_moe.router.weight");
    g.mixture = lm::read_mixture(source, {.router = "block_sparse_moe.router",
                                          .experts = "block_sparse_moe.experts",
                                          .width_key = "intermediate_size",
                                          .gguf_width_key = "feed_forward_length"});
    g.dense = {};
  }
  lm::FeedForward& dense = g.decoder.feed_forward;
  const int64_t shared =
      source.count("shared_intermediate_size", "expert_shared_feed_forward_length", is_hybrid ? 1024 : 0);
  if (shared != 0 && (!source.is_gguf() || g.mixture.exists())) {
    tensors.rename("*.shared_mlp.input_linear.weight", "*.shared_mlp.gate_up_proj.weight");
    tensors.rename("*.shared_mlp.output_linear.weight", "*.shared_mlp.down_proj.weight");
    g.dense = "shared_mlp";
    lm::name_shared_expert(source, g.dense);
    dense = {.width = shared, .is_fused = !source.is_gguf()};
  } else if (!g.mixture.exists()) {
    dense = lm::read_feed_forward(source);
    if (shared != 0) dense.width = shared;
    dense.bias = source.flag("mlp_bias", source.gguf().holds("model.layers.0.mlp.up_proj.bias"));
  }
}

Granite read_settings(Settings& s) {
  lm::Source source(
      s, {{.model_type = "granite", .architecture = "granite", .pairs_rows = true},
          {.model_type = "granitemoe", .architecture = "granitemoe", .pairs_rows = true, .has_experts = true},
          {.model_type = "granitemoehybrid",
           .architecture = "granitehybrid",
           .pairs_rows = true,
           .has_experts = true}});
  const bool is_hybrid = source.family().model_type == "granitemoehybrid";
  Granite g{.is_recurrent = is_hybrid ? read_recurrent_layers(source) : List<bool>()};
  const int64_t attending = std::ranges::find(g.is_recurrent, false) - g.is_recurrent.begin();
  lm::Config& c = g.decoder = lm::read_config(source, {.longest = 2048, .attending_layer = attending});
  lm::read_attention_bias(source, c.attention);
  lm::require_silu(source);
  lm::refuse_windows(source, c.context);
  const bool rotates = source.is_gguf() ? s.flag(source.gguf().key("rope.scaling.finetuned"), true)
                                        : !is_hybrid || s.string("position_embedding_type", "nope") == "rope";
  if (!rotates) c.attention.rope.reset();
  read_blocks(source, is_hybrid, g);
  if (is_hybrid) {
    require(std::ssize(g.is_recurrent) == c.layers, "layer_types must have the types of all ", c.layers,
            " layers");
    g.mamba = read_mamba(source, c);
  } else {
    g.is_recurrent = List<bool>(c.layers, false);
  }
  if (is_hybrid || c.feed_forward.is_fused) source.gguf().forbid_writing();

  // Without a multiplier, transformers leaves the scores as they are, and llama.cpp scales them as usual.
  const double usual_scale =
      source.is_gguf() ? 1 / std::sqrt(static_cast<double>(c.attention.head_width)) : 1;
  c.attention.scale = source.positive("attention_multiplier", "attention.scale", usual_scale);
  c.embedding_scale = source.positive("embedding_multiplier", "embedding_scale", 1);
  c.logit_divisor = source.positive("logits_scaling", "logit_scale", 1);
  g.residual_scale = source.positive("residual_multiplier", "residual_scale", 1);
  return g;
}

constexpr Tensor mix(const lm::Layer& layer, Tensor x, const Granite& g) {
  if (!g.is_recurrent[layer.index()]) return lm::self_attention(layer, x, g.decoder.attention);
  const bool is_training = x.rank() == 3;
  nn::Mamba2 mamba = g.mamba;
  mamba.chunk = is_training ? training_chunk : 1;
  return reshape(
      nn::mamba2(layer / "mamba", is_training ? x : unsqueeze(x, 0), layer, mamba, layer.positions()),
      x.shape());
}

constexpr Tensor feed(const lm::Layer& layer, Tensor x, const Granite& g) {
  if (!g.mixture.exists()) return lm::feed_forward(layer / g.dense, x, g.decoder.feed_forward);
  const Scope s = layer / "block_sparse_moe";
  const Tensor routed =
      nn::mixture(s / "experts", x, nn::route(s / "router", x, g.mixture.router), g.mixture.width);
  return g.dense.empty() ? routed : routed + lm::feed_forward(layer / g.dense, x, g.decoder.feed_forward);
}

constexpr void granite(Model& m, const Granite& g) {
  const auto run_layer = [&](const lm::Layer& layer, Tensor x) {
    x = x + (layer.dropout("self_attn", mix(layer, layer.norm("input_layernorm", x), g)) * g.residual_scale);
    const Tensor fed = feed(layer, layer.norm("post_attention_layernorm", x), g);
    return x + (layer.dropout("mlp", fed) * g.residual_scale);
  };
  lm::add_decoder(m, g.decoder, run_layer);
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { granite(m, read_settings(m.settings())); });
}
