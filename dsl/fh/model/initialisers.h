// Initial values that keep the variance of activations steady from layer to layer, as in torch.nn.init.
#pragma once

#include "fh/model/model.h"

namespace fh {
namespace detail {

/// Newton's method, since std::sqrt is not constexpr.
constexpr double square_root(double square) {
  double root = std::max(square, 1.0);
  while (true) {
    const double better = (root + (square / root)) / 2;
    if (better >= root) return root;
    root = better;
  }
}

constexpr double root_of_ratio(double numerator, int64_t fan) {
  require(fan > 0, "an initialiser needs at least one input, but got ", fan);
  return square_root(numerator / static_cast<double>(fan));
}

constexpr Fill within(double bound) { return Fill::uniform(-bound, bound); }

} // namespace detail

/// Uniform within 1 / sqrt(fan_in): what PyTorch's own layers start with.
constexpr Fill fan_in_uniform(int64_t fan_in) { return detail::within(detail::root_of_ratio(1, fan_in)); }

constexpr Fill xavier_uniform(int64_t fan_in, int64_t fan_out, double gain = 1) {
  return detail::within(gain * detail::root_of_ratio(6, fan_in + fan_out));
}

constexpr Fill xavier_normal(int64_t fan_in, int64_t fan_out, double gain = 1) {
  return Fill::normal(gain * detail::root_of_ratio(2, fan_in + fan_out));
}

/// For a layer that a ReLU follows.
constexpr Fill kaiming_uniform(int64_t fan_in) { return detail::within(detail::root_of_ratio(6, fan_in)); }
constexpr Fill kaiming_normal(int64_t fan_in) { return Fill::normal(detail::root_of_ratio(2, fan_in)); }

} // namespace fh
