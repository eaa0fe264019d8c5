// The text model of Qwen3.5, a hybrid. Three layers in four are Gated DeltaNet (Yang, Kautz and Hatamizadeh,
// 2024), whose state does not grow with the text. The fourth is attention with a gate on its result.
// In the larger models each layer has a mixture of experts, beside a shared one under a gate.
#include <fh/fh.h>

namespace {

using namespace fh;

struct DeltaNet {
  int64_t key_heads = 1;
  int64_t value_heads = 2;
  int64_t key_width = 2;
  int64_t value_width = 3;
  int64_t taps = 2;
  double epsilon = 1e-6;
  double query_scale = 1;
  /// llama.cpp's converter stores -exp(A_log), drops an axis of the filters, and reorders the value heads.
  bool is_converted = false;
};

struct Qwen {
  lm::Config decoder = {};
  DeltaNet delta = {};
  List<bool> is_recurrent = {true};
  lm::Mixture mixture = {};
};

/// Training runs the recurrence in its chunked form, with chunks of this many steps.
constexpr int64_t training_chunk = 32;

DeltaNet read_delta_net(lm::Source& source, double epsilon) {
  DeltaNet d{.key_heads = source.size("linear_num_key_heads", "ssm.group_count", 16),
             .value_heads = source.size("linear_num_value_heads", "ssm.time_step_rank", 32),
             .key_width = source.size("linear_key_head_dim", "ssm.state_size", 128),
             .taps = source.size("linear_conv_kernel_dim", "ssm.conv_kernel", 4),
             .epsilon = epsilon,
             .is_converted = source.is_gguf()};
  require(d.value_heads % d.key_heads == 0, "linear_num_value_heads is ", d.value_heads,
          ", which is no multiple of the ", d.key_heads, " linear_num_key_heads");
  d.query_scale = 1 / std::sqrt(static_cast<double>(d.key_width));
  Gguf& g = source.gguf();
  Settings& s = source.settings();
  d.value_width = d.is_converted ? s.size(g.key("ssm.inner_size")) / d.value_heads
                                 : s.size(source.key("linear_value_head_dim"), 128);

  const auto name = [&](const char* own, const char* in_gguf) {
    g.name({{text("model.layers.#.linear_attn.", own), text("blk.#.", in_gguf)}});
  };
  name("in_proj_qkv", "attn_qkv");
  name("in_proj_z", "attn_gate");
  name("in_proj_b", "ssm_beta");
  name("in_proj_a", "ssm_alpha");
  name("conv1d", "ssm_conv1d");
  name("A", "ssm_a");
  name("dt_bias", "ssm_dt.bias");
  name("norm", "ssm_norm");
  name("out_proj", "ssm_out");
  if (d.value_heads != d.key_heads) g.reorder("linear_attn");
  const int64_t values = d.value_heads * d.value_width;
  g.fuse("blk.*.attn_qkv_gate",
         {{"blk.*.attn_qkv", (2 * d.key_heads * d.key_width) + values}, {"blk.*.attn_gate", values}});
  g.fuse("blk.*.ssm_beta_alpha", {{"blk.*.ssm_beta", d.value_heads}, {"blk.*.ssm_alpha", d.value_heads}});
  return d;
}

Qwen read_settings(Settings& s) {
  lm::Source source(s, {{.model_type = "qwen3_5_text", .architecture = "qwen35", .wrapper = "qwen3_5"},
                        {.model_type = "qwen3_5_moe_text",
                         .architecture = "qwen35moe",
                         .wrapper = "qwen3_5_moe",
                         .has_experts = true}});
  const bool has_experts = source.family().has_experts;
  source.gguf().name({{"model.layers.#.post_attention_layernorm", "blk.#.post_attention_norm"}});
  // For text, the three axes of multimodal RoPE have the same position, which leaves the plain rotation.
  lm::Config c = lm::read_config(source, {.kv_heads = has_experts ? 2 : 4,
                                          .head_width = 256,
                                          .longest = 32'768,
                                          .rope = {.partial = 0.25},
                                          .splits_qkv = false});
  // llama.cpp's converter adds the 1 to the norms' weights.
  c.norm.adds_one = !source.is_gguf();
  source.gguf().forbid_writing();
  c.attention.qk_norm = c.attention.is_gated = true;
  lm::read_attention_bias(source, c.attention);
  lm::require_silu(source);
  // These layers predict further tokens, for speculative decoding.
  s.tensors().skip({"mtp.*", "model.mtp.*"});

  lm::Mixture mixture;
  if (has_experts) {
    mixture = lm::read_mixture(source);
    lm::name_shared_expert(source, "mlp.shared_expert");
    source.gguf().name({{"model.layers.#.mlp.shared_expert_gate", "blk.#.ffn_gate_inp_shexp"}});
    c.feed_forward = {source.size("shared_expert_intermediate_size", "expert_shared_feed_forward_length")};
  } else {
    c.feed_forward = lm::read_feed_forward(source);
  }

  const int64_t period = source.size("full_attention_interval", "full_attention_interval", 4);
  return {c, read_delta_net(source, c.norm.epsilon),
          lm::read_local_layers(source, c.layers, "linear_attention", "attention.recurrent_layers", period),
          mixture};
}

/// Splits x [batch, T, key heads * K] into heads, scales each to an L2 norm of 1, and repeats it for each of
/// its value heads.
constexpr Tensor unit_heads(Tensor x, const DeltaNet& d) {
  x = unflatten(x, -1, {d.key_heads, d.key_width});
  x = unsqueeze(x * rsqrt(sum(square(x), -1, keep_axes) + 1e-6), d.is_converted ? 2 : 3);
  const Type repeated = x.type().with_extent(d.is_converted ? 2 : 3, d.value_heads / d.key_heads);
  return flatten(broadcast(x, repeated.shape), 2, 3);
}

constexpr Tensor delta_net(const lm::Layer& layer, Tensor x, const DeltaNet& d) {
  const Scope s = layer / "linear_attn";
  const bool is_training = x.rank() == 3;
  const auto project = [&](const Text& name, int64_t width) {
    const Tensor y = nn::linear(s / name, x, width);
    return is_training ? y : unsqueeze(y, 0);
  };
  const int64_t keys = d.key_heads * d.key_width;
  const int64_t values = d.value_heads * d.value_width;
  const int64_t channels = (2 * keys) + values;
  const Shape value_heads = {d.value_heads, d.value_width};

  nn::CausalConvolution filter{.bias = false,
                               .recent = layer.recall(s, "recent", f32, {d.taps - 1, channels}),
                               .positions = layer.positions()};
  if (d.is_converted)
    filter.weight = (s / "conv1d").parameter("weight", {channels, d.taps}, fan_in_uniform(d.taps));
  const nn::Convolved mixed =
      nn::causal_convolution(s / "conv1d", project("in_proj_qkv", channels), d.taps, filter);
  layer.keep(s, "recent", mixed.recent);
  const Tensors qkv = split(silu(mixed.output), -1, {keys, keys, values});

  const Tensor rate = d.is_converted ? s.parameter("A", {d.value_heads}, Fill::uniform(-16, -1))
                                     : -exp(s.parameter("A_log", {d.value_heads}, Fill::uniform(0, 2.77)));
  const Tensor step = project("in_proj_a", d.value_heads);
  const nn::DeltaRule rule{
      .log_decay = rate * softplus(step + s.parameter("dt_bias", {d.value_heads}, Fill::constant(1))),
      .beta = sigmoid(project("in_proj_b", d.value_heads)),
      .state = layer.recall(s, "memory", f32, {d.value_heads, d.key_width, d.value_width}),
      .chunk = is_training ? training_chunk : 1,
      .positions = layer.positions()};
  const Tensor query = unit_heads(qkv[0], d) * d.query_scale;
  const Tensor key = unit_heads(qkv[1], d);
  const nn::Scanned recalled = nn::gated_delta_rule(query, key, unflatten(qkv[2], -1, value_heads), rule);
  layer.keep(s, "memory", recalled.state);

  const Tensor normed = nn::rms_norm(s / "norm", recalled.output, d.epsilon);
  const Tensor gated = flatten(normed, 2, 3) * silu(project("in_proj_z", values));
  return named(s, nn::linear(s / "out_proj", is_training ? gated : squeeze(gated, 0), x.extent(-1).value()));
}

constexpr Tensor feed(const Scope& s, Tensor x, const Qwen& q) {
  if (!q.mixture.exists()) return lm::feed_forward(s, x, q.decoder.feed_forward);
  const Tensor routed =
      nn::mixture(s / "experts", x, nn::route(s / "gate", x, q.mixture.router), q.mixture.width);
  const Tensor shared = lm::feed_forward(s / "shared_expert", x, q.decoder.feed_forward);
  const Tensor gate =
      s.parameter_kept(Quantizing::never, "shared_expert_gate.weight", {1, x.extent(-1)}, Fill::normal(0.02));
  return routed + (sigmoid(contract(x, gate)) * shared);
}

constexpr void qwen3_5(Model& m, const Qwen& q) {
  const lm::Config& c = q.decoder;
  const auto run_layer = [&](const lm::Layer& layer, Tensor x) {
    const Tensor to_mix = layer.norm("input_layernorm", x);
    if (q.is_recurrent[layer.index()])
      x = x + layer.dropout("linear_attn", delta_net(layer, to_mix, q.delta));
    else
      x = x + layer.dropout("self_attn", lm::self_attention(layer, to_mix, c.attention));
    const Tensor to_feed = layer.norm("post_attention_layernorm", x);
    return x + layer.dropout("mlp", feed(layer / "mlp", to_feed, q));
  };
  lm::add_decoder(m, c, run_layer);
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { qwen3_5(m, read_settings(m.settings())); });
}
