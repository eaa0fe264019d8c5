// The blocks of a decoder's layer. Their input is [T, width], or in training [batch, T, width].
#pragma once

#include "fh/lm/config.h"

namespace fh::detail {

struct Rotations {
  lm::Rope rope;
  nn::Rotation latest; ///< rotates by this call's positions
  nn::Rotation all;
};

/// Holds what all layers share while one entry is built.
struct DecoderPass {
  Model& model;
  const lm::Config& config;
  Dim count; ///< of this call's tokens
  std::optional<nn::Cache> cache = {};
  nn::Dropout dropout = {};
  std::optional<int64_t> reach = {}; ///< how far the state can be rewound, if there is a limit
  List<Rotations> rotations = {};

  constexpr Rotations rotations_of(const lm::Rope& rope) {
    for (const Rotations& known : rotations)
      if (known.rope == rope) return known;
    Dim past = 0;
    if (cache) past = cache->past;
    const nn::Rotation latest = lm::rotation(model, rope, model.range(past, past + count));
    rotations.push_back({rope, latest, lm::rotation(model, rope, model.range(0, past + count))});
    return rotations.back();
  }

  constexpr void limit_reach(int64_t tokens) { reach = std::optional(std::min(reach.value_or(tokens), tokens)); }
};

} // namespace fh::detail

namespace fh::lm {

constexpr Tensor rms_norm(const Scope& scope, const Operand& x, const Norm& norm) {
  const Attribution here(x);
  if (!norm.adds_one) return nn::rms_norm(scope, x, norm.epsilon);
  const Tensor weight = scope.parameter("weight", {x.extent(-1)}, Fill::constant(0));
  return named(scope, x * rsqrt(mean(square(x), -1, keep_axes) + norm.epsilon) * (1 + weight));
}

/// A layer is its scope, such as "model.layers.3", within one entry.
class Layer : public Scope {
public:
  constexpr Layer(const Scope& scope, int64_t index, detail::DecoderPass& pass)
      : Scope(scope), index_(index), pass_(&pass) {}

  constexpr int64_t index() const { return index_; }

  constexpr Tensor norm(const Text& name, const Operand& x) const {
    const Attribution here(x);
    return rms_norm(*this / name, x, pass_->config.norm);
  }

  /// Changes nothing outside the entry `train`.
  constexpr Tensor dropout(const Text& name, const Operand& x) const {
    return nn::dropout(*this / name, x, pass_->dropout);
  }

  /// Returns the recurrent state that the last call kept, or zeros at the start of a text. In an entry that
  /// keeps no state, the result is not set.
  constexpr Tensor recall(const Text& name, const Shape& shape, Site site = Site::current()) const {
    if (!pass_->cache) return {};
    const Attribution here(graph(), site);
    return where(pass_->model.scalar(pass_->cache->past) > 0, state(name, f32, shape), 0);
  }

  /// Keeps recurrent state for the next call. The model then cannot rewind, except to the start.
  constexpr void keep(const Text& name, const Operand& value) const {
    if (!pass_->cache) return;
    const Attribution here(value);
    pass_->cache->entry.write(state(name, f32, value.shape()), value);
    pass_->limit_reach(0);
  }

  constexpr detail::DecoderPass& pass() const { return *pass_; }

private:
  int64_t index_;
  detail::DecoderPass* pass_;
};

} // namespace fh::lm

namespace fh::detail {

/// Returns the keys or values that this call's tokens may see.
constexpr Tensor history(DecoderPass& pass, const Scope& scope, const Text& name, const Tensor& latest,
                         int64_t window) {
  // Without a cache, keys and values still pass through its type, so that both entries agree.
  if (!pass.cache) return nn::as_cached(latest, pass.config.cache);
  nn::Cache cache = *pass.cache;
  cache.window = window;
  if (nn::is_ring(cache, pass.count)) pass.limit_reach(pass.count.max());
  return nn::remember(scope, name, latest, cache);
}

} // namespace fh::detail

namespace fh::lm {

/// Computes causal grouped-query attention with RoPE, under the layer's scope "self_attn".
constexpr Tensor self_attention(const Layer& layer, const Operand& x, const SelfAttention& a) {
  const Attribution here(x);
  const Scope s = layer / "self_attn";
  detail::DecoderPass& pass = layer.pass();
  const Config& c = pass.config;
  const detail::Rotations by = pass.rotations_of(a.rope);
  const int64_t query_width = a.heads * a.head_width * (a.is_gated ? 2 : 1);
  const int64_t kv_width = a.kv_heads * a.head_width;
  Tensors fused;
  if (a.is_fused)
    fused = split(nn::linear(s / "qkv_proj", x, query_width + (2 * kv_width), {a.qkv_bias}), -1,
                  {query_width, kv_width, kv_width});
  const auto project = [&](const char* name, size_t part, bool bias) {
    const int64_t width = part == 0 ? query_width : kv_width;
    const int64_t heads = part == 0 ? a.heads : a.kv_heads;
    return unflatten(a.is_fused ? fused[part] : nn::linear(s / name, x, width, {bias}), -1,
                     {heads, width / heads});
  };
  const auto placed = [&](const char* norm, const Tensor& heads) {
    return rotate(a.qk_norm ? rms_norm(s / norm, heads, c.norm) : heads, by.latest);
  };

  Tensors query_and_gate = {project("q_proj", 0, a.qkv_bias)};
  if (a.is_gated) query_and_gate = split(query_and_gate[0], -1, {a.head_width, a.head_width});
  const Tensor queries = placed("q_norm", query_and_gate[0]);

  // Qwen2's keys have biases in the hundreds, next to which 8 bits of precision lose the rest of a key. So
  // such a cache holds the keys without their biases, which are rotated and added as the cache is read.
  const bool bias_is_apart =
      a.qkv_bias && !a.qk_norm && !a.is_fused && a.window == 0 && (c.cache == i8 || c.cache == bf16);
  Tensor keys = placed("k_norm", project("k_proj", 1, a.qkv_bias && !bias_is_apart));
  keys = detail::history(pass, s, "keys", keys, a.window);
  if (bias_is_apart) {
    const Tensor bias = (s / "k_proj").parameter("bias", {kv_width}, fan_in_uniform(c.width));
    keys = keys + rotate(reshape(bias, {a.kv_heads, a.head_width}), by.all);
  }
  const Tensor values = detail::history(pass, s, "values", project("v_proj", 2, a.qkv_bias), a.window);

  Tensor mixed = attention(queries, keys, values, {.causal = true, .window = a.window, .scale = a.scale});
  if (a.is_gated) mixed = mixed * sigmoid(query_and_gate[1]);
  return named(s, nn::linear(s / "o_proj", flatten(mixed, -2, -1), c.width, {a.output_bias}));
}

/// Computes a gated feed-forward block: SwiGLU, or GeGLU.
constexpr Tensor feed_forward(const Scope& s, const Operand& x, const FeedForward& f) {
  const Attribution here(x);
  Tensors halves;
  if (f.is_fused)
    halves = split(nn::linear(s / "gate_up_proj", x, 2 * f.width, {f.bias}), -1, {f.width, f.width});
  else
    halves = {nn::linear(s / "gate_proj", x, f.width, {f.bias}), nn::linear(s / "up_proj", x, f.width, {f.bias})};
  const Tensor gate = f.activation == FeedForward::Activation::silu ? silu(halves[0]) : gelu_tanh(halves[0]);
  const Tensor product = named(s / "act_fn", gate) * halves[1];
  return named(s, nn::linear(s / "down_proj", product, x.extent(-1).value(), {f.bias}));
}

} // namespace fh::lm
