// Layers, written from the primitives like any model's own. Parameters have PyTorch's names, layouts
// and initial values, so its checkpoints load as they are. A layer names its result by its scope.
#pragma once

#include "fh/model/initialisers.h"
#include "fh/model/names.h"
#include "fh/nn/cache.h"
#include "fh/ops/attention.h"

#include <numbers>

namespace fh {

constexpr Tensor relu(const Operand& x) {
  const Attribution here(x);
  return where(x <= 0, 0, x);
}

constexpr Tensor silu(const Operand& x) {
  const Attribution here(x);
  return x * sigmoid(x);
}

constexpr Tensor gelu(const Operand& x) {
  const Attribution here(x);
  return 0.5 * x * (1 + erf(x * (1 / std::numbers::sqrt2)));
}

/// This is the tanh approximation of GELU, which GPT-2 uses.
constexpr Tensor gelu_tanh(const Operand& x) {
  const Attribution here(x);
  constexpr double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x * (1 + tanh(slope * (x + (0.044715 * x * square(x)))));
}

constexpr Tensor softplus(const Operand& x) {
  const Attribution here(x);
  return maximum(x, 0) + log1p(exp(-abs(x)));
}

constexpr Tensor elu(const Operand& x) {
  const Attribution here(x);
  // Using minimum(x, 0) here would halve the gradient at 0.
  return where(x > 0, x, expm1(where(x > 0, 0, x)));
}

namespace detail {

constexpr Tensor normalised(const Scope& scope, const Tensor& x, double epsilon) {
  require(epsilon >= 0 && epsilon < infinity, "the epsilon must be 0 or more, and finite, but is ", epsilon);
  const Tensor weight = scope.parameter("weight", {x.extent(-1)}, Fill::constant(1), x.dtype());
  return x * rsqrt(mean(square(x), -1, keep_axes) + epsilon) * weight;
}

/// Declares the matrices of an adapter from `x` to `product`, or with a `stack` those of each expert.
struct Factors {
  constexpr Factors(const Scope& scope, const Shape& stack, const Tensor& x, const Tensor& product) {
    const Adapters& lora = scope.adapters();
    const auto declare = [&](const Scope& owner, const char* name, const Shape& shape, const Fill& fill) {
      return convert(owner.adapter(name, shape, fill), product.dtype());
    };
    down = declare(scope, "lora_A.weight", joined(stack, Shape{lora.rank, x.extent(-1)}),
                   fan_in_uniform(x.extent(-1).value()));
    up = declare(scope, "lora_B.weight", joined(stack, Shape{product.extent(-1), lora.rank}),
                 Fill::constant(0));
    // The scale is saved with the adapters, so that they mean the same to a program with another alpha.
    scale =
        declare(scope.root(), "lora_scale", {}, Fill::constant(lora.alpha / static_cast<double>(lora.rank)));
    (scope.root() / "lora_scale").freeze();
  }

  Tensor down;
  Tensor up;
  Tensor scale;
};

} // namespace detail

namespace nn {

struct Linear {
  bool bias = false;
  std::optional<Fill> fill = {}; ///< initialises the weight; by default as PyTorch does
  Adapting adapting = Adapting::among_all;
};

/// Adds a low-rank adapter's part to the `product` of `x` and a layer's weight, if Model::adapt asks for one.
constexpr Tensor with_adapter(const Scope& scope, const Operand& x, const Tensor& product,
                              Adapting adapting = Adapting::among_all) {
  if (!scope.is_targeted(adapting)) return product;
  const Attribution here(x);
  const detail::Factors factors(scope, {}, x, product);
  return product + contract(contract(x, factors.down) * factors.scale, factors.up);
}

/// Multiplies `x` by the transposed "weight" [width, inputs], and adds "bias" if asked. See also
/// Model::adapt.
constexpr Tensor linear(const Scope& scope, const Operand& x, int64_t width, Linear options = {}) {
  const Attribution here(x);
  const int64_t inputs = x.extent(-1).value();
  require(inputs > 0 && width > 0, "linear: cannot map ", x.type(), " to a width of ", width);
  const Fill fill = fan_in_uniform(inputs);
  const DType dtype = widened(x.dtype());
  Tensor product =
      contract(x, scope.parameter("weight", {width, inputs}, options.fill.value_or(fill), dtype));
  product = with_adapter(scope, x, product, options.adapting);
  return named(scope, options.bias ? product + scope.parameter("bias", {width}, fill, dtype) : product);
}

/// Gives a language model's logits by the layer "lm_head". If that is tied, `weights` is the embedding's
/// scope.
constexpr Tensor head(const Scope& weights, const Operand& x, int64_t vocabulary) {
  const Attribution here(x);
  const Scope own = weights.root() / "lm_head";
  Tensor logits = linear(weights, x, vocabulary, {.adapting = Adapting::only_by_name});
  if (weights.path() != own.path()) logits = with_adapter(own, x, logits, Adapting::only_by_name);
  return named(own, logits);
}

/// Returns the rows of "weight" [count, width] that `indices` name.
constexpr Tensor embedding(const Scope& scope, const Operand& indices, int64_t count, int64_t width,
                           const Fill& fill = Fill::normal(1), DType dtype = f32) {
  const Attribution here(indices);
  return named(scope, gather(scope.parameter("weight", {count, width}, fill, dtype), indices));
}

constexpr Tensor rms_norm(const Scope& scope, const Operand& x, double epsilon) {
  const Attribution here(x);
  return named(scope, detail::normalised(scope, convert(x, widened(x.dtype())), epsilon));
}

/// The variance is taken about the mean, in a second pass: one pass loses it when the mean is large.
constexpr Tensor layer_norm(const Scope& scope, const Operand& x, double epsilon = 1e-5) {
  const Attribution here(x);
  const Tensor wide = convert(x, widened(x.dtype()));
  const Tensor scaled = detail::normalised(scope, wide - mean(wide, -1, keep_axes), epsilon);
  return named(scope, scaled + scope.parameter("bias", {x.extent(-1)}, Fill::constant(0), wide.dtype()));
}

/// Holds the angles of a rotary position embedding (RoPE), as [T, 1, D / 2].
struct Rotation {
  Tensor cos;
  Tensor sin;
};

/// Returns theta ^ (-2i / D) for each pair i of a head of width D.
constexpr Tensor rope_frequencies(Model& model, int64_t head_width, double theta,
                                  Site site = Site::current()) {
  const Attribution here(model.root().graph(), site);
  require(head_width % 2 == 0, "rope: a head's width must be even, but is ", head_width);
  return 1 / pow(theta, convert(model.range(0, head_width / 2) * 2, f32) / head_width);
}

constexpr Rotation rotation(const Operand& positions, const Tensor& frequencies) {
  const Attribution here(positions);
  const Tensor angles = unsqueeze(unsqueeze(convert(positions, frequencies.dtype()), -1), -1) * frequencies;
  return {cos(angles), sin(angles)};
}

/// Rotates the heads of x [..., T, heads, D], pairing element i with element i + D / 2.
constexpr Tensor rope(const Operand& x, const Rotation& by) {
  const Attribution here(x);
  const List<Tensor> halves = split(x, -1, {by.cos.extent(-1), by.cos.extent(-1)});
  return concat({(halves[0] * by.cos) - (halves[1] * by.sin), (halves[1] * by.cos) + (halves[0] * by.sin)},
                -1);
}

} // namespace nn
} // namespace fh
