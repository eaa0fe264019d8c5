// Short forms of windows, pooling and convolution for images [batch, rows, columns, channels].
#pragma once

#include "fh/nn/convolution.h"

namespace fh {

/// A window is a square of pixels that moves over an image, which is padded on all four sides.
struct Window2d {
  int64_t size;
  int64_t stride = 1;
  int64_t padding = 0;
};

namespace detail {

constexpr Sliding over_image(std::string_view op, const Tensor& x, const Window2d& window) {
  require(x.rank() == 4, op, ": needs [batch, rows, columns, channels], but got ", x.type());
  return {window.size, window.stride, window.padding};
}

} // namespace detail

/// Returns the pixels under each position of the window, as [batch, rows, columns, size, size, channels].
constexpr Tensor patches(const Operand& x, const Window2d& window, const Literal& outside = 0) {
  const Attribution here(x);
  return unfold(x, detail::over_image("patches", x, window), outside);
}

constexpr Tensor max_pool2d(const Operand& x, const Window2d& window) {
  const Attribution here(x);
  return max_pool(x, detail::over_image("max_pool2d", x, window));
}

/// The padding counts as zeros, as it does by default in PyTorch.
constexpr Tensor average_pool2d(const Operand& x, const Window2d& window) {
  const Attribution here(x);
  return average_pool(x, detail::over_image("average_pool2d", x, window));
}

namespace nn {

/// This is PyTorch's Conv2d, whose "weight" is [channels, inputs, size, size].
constexpr Tensor conv2d(const Scope& scope, const Operand& x, int64_t channels, const Window2d& window,
                        Linear options = {}) {
  const Attribution here(x);
  return convolution(scope, x, channels, detail::over_image("conv2d", x, window),
                     {.bias = options.bias, .fill = options.fill});
}

} // namespace nn
} // namespace fh
