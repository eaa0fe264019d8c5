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
  Tensor tokens;
  std::optional<nn::Cache> cache = {};
  const TextRows* rows = nullptr;    ///< only in training
  std::optional<int64_t> reach = {}; ///< how far the state can be rewound, if there is a limit
  List<Rotations> rotations = {};
  List<Tensors> seen = {}; ///< For each layer so far, these are the keys and values that it attended to.

  constexpr const Dim& count() const { return tokens.extent(-1); }

  constexpr Rotations rotations_of(const lm::Rope& rope) {
    for (const Rotations& known : rotations)
      if (known.rope == rope) return known;
    Dim past = 0;
    if (cache) past = cache->past;
    const auto from = [&](const Dim& first) {
      if (rows != nullptr) return lm::rotation(model, rope, rows->positions);
      return lm::rotation(model, rope, model.range(first, past + count()));
    };
    rotations.push_back({rope, from(past), from(0)});
    return rotations.back();
  }

  constexpr void limit_reach(int64_t tokens) {
    reach = std::optional(std::min(reach.value_or(tokens), tokens));
  }
};

} // namespace fh::detail

namespace fh::lm {

/// Divides by the root mean square of the last axis. This is an RMS norm without a weight.
constexpr Tensor normalised(const Operand& x, const Norm& norm) {
  const Attribution here(x);
  return x * rsqrt(mean(square(x), -1, keep_axes) + norm.epsilon);
}

constexpr Tensor rms_norm(const Scope& scope, const Operand& x, const Norm& norm) {
  const Attribution here(x);
  if (!norm.adds_one) return nn::rms_norm(scope, x, norm.epsilon);
  return named(scope,
               normalised(x, norm) * (1 + scope.parameter("weight", {x.extent(-1)}, Fill::constant(0))));
}

/// A layer is its scope, such as "model.layers.3", within one entry.
class Layer : public Scope {
public:
  constexpr Layer(const Scope& scope, int64_t index, detail::DecoderPass& pass)
      : Scope(scope), index_(index), pass_(&pass) {}

  constexpr int64_t index() const { return index_; }
  constexpr const Tensor& tokens() const { return pass_->tokens; }
  /// Gives each token's place in its example, if rows are packed. A recurrence must start anew at each 0.
  constexpr Tensor positions() const {
    if (pass_->rows == nullptr) return {};
    return pass_->rows->positions;
  }

  constexpr Tensor norm(const Text& name, const Operand& x) const {
    const Attribution here(x);
    return rms_norm(*this / name, x, pass_->config.norm);
  }

  /// Changes nothing outside the entry `train`.
  constexpr Tensor dropout(const Text& name, const Operand& x) const {
    return nn::dropout(*this / name, x, pass_->rows != nullptr ? pass_->rows->pass.dropout : nn::Dropout());
  }

  /// Returns the recurrent state [1, shape...] that the last call kept, or zeros at the start of a text. In
  /// an entry that keeps no state, the result is not set.
  constexpr Tensor recall(const Scope& scope, const Text& name, DType dtype, const Shape& shape,
                          Site site = Site::current()) const {
    if (!pass_->cache) return {};
    const Attribution here(graph(), site);
    return where(pass_->model.scalar(pass_->cache->past) > 0,
                 scope.state(name, dtype, joined(Shape{1}, shape)), 0);
  }

  /// Keeps recurrent state for the next call. The model then cannot rewind, except to the start.
  constexpr void keep(const Scope& scope, const Text& name, const Operand& value) const {
    if (!pass_->cache) return;
    const Attribution here(value);
    pass_->cache->entry.write(scope.state(name, value.dtype(), value.shape()), value);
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
  if (nn::is_ring(cache, pass.count())) pass.limit_reach(pass.count().max());
  return nn::remember(scope, name, latest, cache);
}

/// Holds the projections of one attention block.
class Projections {
public:
  constexpr Projections(const lm::Layer& layer, const Tensor& x, const lm::SelfAttention& a)
      : pass_(layer.pass()), s_(layer / "self_attn"), x_(x), a_(a), kv_width_(a.kv_heads * a.head_width),
        query_width_(a.heads * a.head_width * (a.is_gated ? 2 : 1)) {
    if (a.rope) by_ = pass_.rotations_of(*a.rope);
    if (a.is_fused)
      fused_ = split(nn::linear(s_ / "qkv_proj", x, query_width_ + (2 * kv_width_), {a.qkv_bias}), -1,
                     {query_width_, kv_width_, kv_width_});
  }

  /// Gives the queries, and then their gates if they have any.
  constexpr Tensors queries() const {
    Tensors parts = {project("q_proj", 0, a_.qkv_bias)};
    if (a_.is_gated) parts = split(parts[0], -1, {a_.head_width, a_.head_width});
    parts[0] = placed("q_norm", parts[0]);
    return parts;
  }

  /// Gives all the keys and values that this call's tokens may see.
  constexpr Tensors keys_and_values() const {
    const lm::Config& c = pass_.config;
    // Qwen2's keys have biases in the hundreds, next to which 8 bits of precision lose the rest of a key. So
    // such a cache holds the keys without their biases, which are rotated and added as the cache is read.
    const bool is_plain = a_.rope && !a_.qk_norm && !a_.is_fused && !a_.values_from_keys && a_.window == 0;
    const bool bias_is_apart = a_.qkv_bias && is_plain && (c.cache == i8 || c.cache == bf16);
    const Tensor projected = project("k_proj", 1, a_.qkv_bias && !bias_is_apart);
    Tensor keys = history(pass_, s_, "keys", placed("k_norm", projected), a_.window);
    if (bias_is_apart) {
      const Tensor bias = (s_ / "k_proj").parameter("bias", {kv_width_}, fan_in_uniform(c.width));
      keys = keys + lm::rotate(reshape(bias, {a_.kv_heads, a_.head_width}), by_.all);
    }
    Tensor values = projected;
    if (!a_.values_from_keys) values = project("v_proj", 2, a_.qkv_bias);
    if (a_.v_norm) values = lm::normalised(values, c.norm);
    return {keys, history(pass_, s_, "values", values, a_.window)};
  }

private:
  constexpr Tensor project(const char* name, size_t part, bool bias) const {
    const int64_t width = part == 0 ? query_width_ : kv_width_;
    const int64_t heads = part == 0 ? a_.heads : a_.kv_heads;
    const Tensor flat = a_.is_fused ? Tensor(fused_[part]) : nn::linear(s_ / name, x_, width, {bias});
    return unflatten(flat, -1, {heads, width / heads});
  }

  constexpr Tensor placed(const char* norm, Tensor heads) const {
    if (a_.qk_norm) heads = lm::rms_norm(s_ / norm, heads, pass_.config.norm);
    if (a_.rope) heads = lm::rotate(heads, by_.latest);
    return heads;
  }

  DecoderPass& pass_;
  Scope s_;
  Tensor x_;
  const lm::SelfAttention& a_;
  int64_t kv_width_;
  int64_t query_width_;
  Rotations by_ = {};
  Tensors fused_ = {};
};

} // namespace fh::detail

namespace fh::lm {

/// Computes causal grouped-query attention, under the layer's scope "self_attn".
constexpr Tensor self_attention(const Layer& layer, const Operand& x, const SelfAttention& a) {
  const Attribution here(x);
  const Scope s = layer / "self_attn";
  const detail::Projections projections(layer, x, a);
  const Tensors queries = projections.queries();
  List<Tensors>& seen = layer.pass().seen;
  while (std::ssize(seen) <= layer.index()) seen.push_back({});
  require(!a.cache_of || (*a.cache_of >= 0 && *a.cache_of < layer.index() && !seen[*a.cache_of].empty()),
          "self_attention: layer ", layer.index(),
          " can share only the cache of an earlier layer that attends");
  Tensors& kv = seen[layer.index()];
  if (a.cache_of)
    kv = seen[*a.cache_of];
  else
    kv = projections.keys_and_values();

  Attention options{.causal = true, .window = a.window, .scale = a.scale};
  if (const TextRows* rows = layer.pass().rows) options.mask = rows->mask;
  if (a.has_sinks) options.sinks = s.parameter("sinks", {a.heads}, Fill::constant(0));
  const auto capped = [&](const Tensor& scores) { return tanh(scores * (1 / a.score_cap)) * a.score_cap; };
  Tensor mixed = a.score_cap != 0 ? attention(queries[0], kv[0], kv[1], options, capped)
                                  : attention(queries[0], kv[0], kv[1], options);
  if (a.is_gated) mixed = mixed * sigmoid(queries[1]);
  return named(s, nn::linear(s / "o_proj", flatten(mixed, -2, -1), x.extent(-1).value(), {a.output_bias}));
}

/// Computes a gated feed-forward block: SwiGLU, or GeGLU.
constexpr Tensor feed_forward(const Scope& s, const Operand& x, const FeedForward& f) {
  const Attribution here(x);
  Tensors halves;
  if (f.is_fused)
    halves = split(nn::linear(s / "gate_up_proj", x, 2 * f.width, {f.bias}), -1, {f.width, f.width});
  else
    halves = {nn::linear(s / "gate_proj", x, f.width, {f.bias}),
              nn::linear(s / "up_proj", x, f.width, {f.bias})};
  const Tensor gate = f.activation == FeedForward::Activation::silu ? silu(halves[0]) : gelu_tanh(halves[0]);
  const Tensor product = named(s / "act_fn", gate) * halves[1];
  return named(s, nn::linear(s / "down_proj", product, x.extent(-1).value(), {f.bias}));
}

} // namespace fh::lm
