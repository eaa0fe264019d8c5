// The mixer of Mamba-2 (Dao and Gu, 2024): a projection, a short convolution, the selective scan, and a gated
// norm. Its parameters have the names of transformers' Mamba2Mixer.
#pragma once

#include "fh/nn/causal_convolution.h"
#include "fh/nn/state_space.h"

namespace fh::nn {

struct Mamba2 {
  int64_t heads = 2;
  int64_t head_width = 4;
  int64_t groups = 1;
  int64_t state_size = 2;
  int64_t conv_size = 2;
  int64_t chunk = 2; ///< as in StateSpace
  double epsilon = 1e-5;
  double min_dt = 0;
  double max_dt = infinity;
  Fill dt_bias = Fill::constant(-3);
  bool bias = false;
  bool conv_bias = true;
  /// llama.cpp's converter stores "A", which is -exp(A_log), and gives the small parameters other shapes.
  bool is_converted = false;
};

/// `input` is [batch, steps, width]. `memory` has the functions `recall` and `keep` of nn::Streams.
/// `positions` are those of packed rows, as TextRows has them.
template <typename Memory>
constexpr Tensor mamba2(const Scope& s, const Operand& input, Memory&& memory, const Mamba2& c,
                        const Tensor& positions = {}) {
  const Attribution here(input);
  const DType dtype = input.dtype();
  const int64_t inner = c.heads * c.head_width;
  const int64_t shared = c.groups * c.state_size;
  const int64_t channels = inner + (2 * shared);
  const auto small = [&](const Text& name, const Shape& shape, const Shape& converted, const Fill& fill) {
    return reshape(s.parameter_kept(Quantizing::never, name, c.is_converted ? converted : shape, fill, dtype),
                   shape);
  };
  const Tensors z_xbc_dt = split(linear(s / "in_proj", input, inner + channels + c.heads, {c.bias}), -1,
                                 {inner, channels, c.heads});

  CausalConvolution filter{c.conv_bias, memory.recall(s, "conv_state", dtype, {c.conv_size - 1, channels})};
  filter.positions = positions;
  if (c.is_converted)
    filter.weight = s.parameter("conv1d.weight", {channels, c.conv_size}, fan_in_uniform(c.conv_size), dtype);
  const Convolved convolved = causal_convolution(s / "conv1d", z_xbc_dt[1], c.conv_size, filter);
  memory.keep(s, "conv_state", convolved.recent);
  const Tensors x_b_c = split(silu(convolved.output), -1, {inner, shared, shared});

  Tensor dt = softplus(z_xbc_dt[2] + s.parameter("dt_bias", {c.heads}, c.dt_bias, dtype));
  if (c.min_dt > 0 || c.max_dt < infinity) dt = clamp(dt, c.min_dt, c.max_dt);
  const Tensor x = unflatten(x_b_c[0], -1, {c.heads, c.head_width});
  const Tensor rate =
      c.is_converted ? small("A", {c.heads}, {c.heads, 1}, Fill::uniform(-16, -1))
                     : -exp(s.parameter("A_log", {c.heads}, Fill::uniform(0, 4 * std::numbers::ln2), dtype));
  const Scanned scanned = state_space_scan(
      x, {.dt = dt,
          .a = rate,
          .b = unflatten(x_b_c[1], -1, {c.groups, c.state_size}),
          .c = unflatten(x_b_c[2], -1, {c.groups, c.state_size}),
          .state = memory.recall(s, "ssm_state", dtype, {c.heads, c.head_width, c.state_size}),
          .chunk = c.chunk,
          .positions = positions});
  memory.keep(s, "ssm_state", scanned.state);

  const Tensor skip = small("D", {c.heads}, {c.heads, 1}, Fill::constant(1));
  const Tensor y = flatten(scanned.output + (x * unsqueeze(skip, -1)), -2, -1);
  // Each group of channels is normalised by itself.
  const Shape groups = {c.groups, inner / c.groups};
  const Tensor gated = unflatten(y * silu(z_xbc_dt[0]), -1, groups);
  const Tensor normed = flatten(gated * rsqrt(mean(square(gated), -1, keep_axes) + c.epsilon), -2, -1);
  const Tensor scaled = named(s / "norm", normed * small("norm.weight", {inner}, groups, Fill::constant(1)));
  return linear(s / "out_proj", scaled, input.extent(-1).value(), {c.bias});
}

} // namespace fh::nn
