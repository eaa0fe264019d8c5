// Initial values that keep the variance of activations steady from layer to layer, as in torch.nn.init.
#pragma once

#include "fh/model/model.h"

namespace fh {
namespace detail {

/// This uses Newton's method, since std::sqrt is not constexpr.
constexpr double square_root(double square) {
  double root = std::max(square, 1.0);
  while (true) {
    const double better = (root + (square / root)) / 2;
    if (better >= root) return root;
    root = better;
  }
}

constexpr double root_of_ratio(double numerator, int64_t fan, Site site,
                               const char* function = __builtin_FUNCTION()) {
  require_at(site, fan > 0, function, ": needs at least one input, but got ", fan);
  return square_root(numerator / static_cast<double>(fan));
}

constexpr Fill within(double bound) { return Fill::uniform(-bound, bound); }

} // namespace detail

/// PyTorch's own layers start with these values, which are uniform within 1 / sqrt(fan_in).
constexpr Fill fan_in_uniform(int64_t fan_in, Site site = Site::current()) {
  return detail::within(detail::root_of_ratio(1, fan_in, site));
}

constexpr Fill xavier_uniform(int64_t fan_in, int64_t fan_out, double gain = 1, Site site = Site::current()) {
  return detail::within(gain * detail::root_of_ratio(6, fan_in + fan_out, site));
}

constexpr Fill xavier_normal(int64_t fan_in, int64_t fan_out, double gain = 1, Site site = Site::current()) {
  return Fill::normal(gain * detail::root_of_ratio(2, fan_in + fan_out, site));
}

/// These two suit a layer that is followed by a ReLU.
constexpr Fill kaiming_uniform(int64_t fan_in, Site site = Site::current()) {
  return detail::within(detail::root_of_ratio(6, fan_in, site));
}
constexpr Fill kaiming_normal(int64_t fan_in, Site site = Site::current()) {
  return Fill::normal(detail::root_of_ratio(2, fan_in, site));
}

} // namespace fh
