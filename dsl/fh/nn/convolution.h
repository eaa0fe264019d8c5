// Convolution of signals [batch, axes..., channels], and its transpose. Filters have PyTorch's layouts.
//
// A convolution is a matmul whose left operand is the signal's windows. Those are views, so no matrix of
// patches is stored. With one channel in each group (depthwise) it is instead a short sum of products, which
// the compiler fuses into whatever reads it.
//
// The transpose is a convolution too, in its polyphase (sub-pixel) form. With a stride of 2 and the taps
// a b c, the even results meet only c a and the odd ones only b. So one convolution of stride 1 by the two
// filters (c a) and (0 b) gives both phases, which are then interleaved. Each of the two ops is the other's
// gradient, so no backward pass scatters.
#pragma once

#include "fh/model/grad.h"
#include "fh/nn/nn.h"
#include "fh/nn/windows.h"

namespace fh {
namespace detail {

/// Gives the windows as [batch, positions..., taps..., channels]. A single tap reads no element twice, so it
/// is a slice, which unlike a window lets its producers fuse.
constexpr Tensor taps_of(Tensor x, Sliding window) {
  const int64_t axes = x.rank() - 2;
  for (int64_t axis = 0; axis < axes; ++axis)
    if (window.size[axis] > 1) return unfold(x, window);
  x = apply_padding(x, window);
  for (int64_t axis = 0; axis < axes; ++axis)
    x = slice(x, axis + 1, 0, x.extent(axis + 1), window.stride[axis]);
  return unflatten(x, -1, joined(Shape(axes, 1), {x.extent(-1)}));
}

/// Rearranges [rows, taps, groups x inputs] to [groups, rows, taps x inputs].
constexpr Tensor by_group(const Tensor& taps, int64_t groups) {
  const Tensor apart = unflatten(taps, -1, {groups, taps.extent(-1) / groups});
  return flatten(transpose(apart, {2, 0, 1, 3}), 2);
}

/// Applies a bank of filters [phases, groups, outputs, taps, inputs] to windows, and gives
/// [batch, positions..., phases x groups x outputs].
constexpr Tensor apply_bank(const Tensor& taps, const Tensor& bank) {
  const int64_t first_tap = taps.rank() / 2;
  const Shape places = subshape(taps.shape(), 0, first_tap);
  const int64_t phases = bank.extent(0).value();
  const int64_t groups = bank.extent(1).value();
  const Shape result = joined(places, {phases * groups * bank.extent(2)});
  if (groups == 1) return contract(flatten(taps, first_tap), flatten(flatten(bank, 3), 0, 2));

  if (bank.extent(2) == 1 && bank.extent(4) == 1) {
    const Tensor by_tap = transpose(reshape(bank, {phases, groups, bank.extent(3)}), {2, 0, 1});
    if (phases == 1)
      return over_taps(Function::add, taps * reshape(by_tap, subshape(taps.shape(), first_tap, taps.rank())));
    return reshape(sum(unsqueeze(flatten(taps, first_tap, -2), -2) * by_tap, first_tap), result);
  }
  const Dim rows = element_count(places);
  const Tensor products = contract(by_group(reshape(taps, {rows, bank.extent(3), taps.extent(-1)}), groups),
                                   flatten(flatten(swap_axes(bank, 0, 1), 3), 1, 2));
  return reshape(transpose(unflatten(products, 2, {phases, bank.extent(2)}), {1, 2, 0, 3}), result);
}

constexpr Tensor convolved(const Tensor& x, const Tensor& filters, const Sliding& window, int64_t groups) {
  const Axes inputs_last = joined(joined(Axes{0}, axes_between(2, filters.rank())), {1});
  const Dim taps = element_count(subshape(filters.shape(), 2, filters.rank()));
  const Tensor bank = reshape(transpose(filters, inputs_last),
                              {1, groups, filters.extent(0) / groups, taps, filters.extent(1)});
  return apply_bank(taps_of(x, window), bank);
}

/// Puts zeros between the taps along an axis, which leaves nothing to dilate.
constexpr Tensor dilated(const Tensor& filters, int64_t axis, int64_t dilation) {
  const Tensor spaced = flatten(pad(unsqueeze(filters, axis + 1), axis + 1, 0, dilation - 1), axis, axis + 1);
  return slice(spaced, axis, 0, spaced.extent(axis) - (dilation - 1));
}

/// Splits the taps along an axis into `stride` phases, after putting `shift` zeros before them. The axis
/// becomes [taps of a phase, phases], with the last tap first.
constexpr Tensor in_phases(const Tensor& filters, int64_t axis, int64_t stride, int64_t shift) {
  const Dim taps = ceil_div(filters.extent(axis), stride);
  const Tensor whole = pad(filters, axis, shift, (taps * stride) - filters.extent(axis) - shift);
  return reverse(unflatten(whole, axis, {taps, stride}), axis);
}

/// Pads an axis at each end, or cuts it where a count is negative.
constexpr Tensor pad_or_cut(const Tensor& x, int64_t axis, int64_t before, int64_t after) {
  const Tensor padded = pad(x, axis, std::max<int64_t>(before, 0), std::max<int64_t>(after, 0));
  const int64_t start = std::max<int64_t>(-before, 0);
  return strided(padded, axis, start, x.extent(axis) + before + after, 1);
}

/// Computes the transposed convolution in polyphase form. Each axis of the result is `extra` positions longer
/// at its end, as with PyTorch's `output_padding`.
constexpr Tensor transposed(Tensor x, Tensor filters, const Sliding& window, int64_t groups,
                            const PerAxis& extra) {
  const int64_t axes = x.rank() - 2;
  const Shape given = x.shape();
  Sliding inner;
  PerAxis skipped = 0;
  Axes phase_axes;
  Axes tap_axes;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t stride = window.stride[axis];
    tap_axes.push_back(2 + (2 * axis));
    phase_axes.push_back(3 + (2 * axis));
    if (stride > 1 && window.dilation[axis] > 1)
      filters = dilated(filters, tap_axes.back(), window.dilation[axis]);
    // Zeros must fill the last phases anyway. If they can go first instead, the result begins at phase 0, and
    // needs one position less.
    const auto to_multiple = [&](int64_t count) { return (stride - (count % stride)) % stride; };
    const int64_t wanted = to_multiple(window.padding[axis]);
    const int64_t shift = wanted <= to_multiple(window.span(axis)) ? wanted : 0;
    skipped[axis] = window.padding[axis] + shift;
    filters = in_phases(filters, tap_axes.back(), stride, shift);
    inner.size[axis] = filters.extent(tap_axes.back()).value();
    inner.dilation[axis] = stride == 1 ? window.dilation[axis] : 1;
    const Dim further = ceil_div(shift + window.span(axis) - window.after(axis) + extra[axis], stride) - 1;
    x = pad_or_cut(x, axis + 1, inner.span(axis) - 1 - (skipped[axis] / stride), further.value());
  }
  int64_t phases = 1;
  for (const int64_t axis : phase_axes) phases *= filters.extent(axis).value();
  const Tensor ordered = reshape(transpose(filters, joined(joined(phase_axes, {0, 1}), tap_axes)),
                                 {phases, groups, filters.extent(0) / groups, filters.extent(1), -1});
  Tensor y = apply_bank(taps_of(x, inner), transpose(ordered, {0, 1, 3, 4, 2}));

  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t stride = window.stride[axis];
    Axes order = axes_between(0, axes + 1);
    order.insert(order.begin() + axis + 2, axes + 1);
    y = transpose(unflatten(y, -1, {stride, y.extent(-1) / stride}), joined(order, {axes + 2}));
    const Dim length = ((given[axis + 1] - 1) * stride) + window.span(axis) - window.padding[axis] -
                       window.after(axis) + extra[axis];
    y = strided(flatten(y, axis + 1, axis + 2), axis + 1, skipped[axis] % stride, length, 1);
  }
  return y;
}

/// Gives the gradient of the signal, whose shape is `shape`, from that of its convolution.
constexpr Tensor signal_gradient(const Tensor& gradient, const Tensor& filters, const Sliding& window,
                                 int64_t groups, const Shape& shape) {
  // A stride may leave the last few positions outside every window. How many can depend on a run-time size.
  PerAxis unread = 0;
  for (int64_t axis = 0; axis < gradient.rank() - 2; ++axis) {
    const Dim room = shape[axis + 1] + window.padding[axis] + window.after(axis) - window.span(axis);
    unread[axis] = window.stride[axis] - 1;
    if (room.is_static()) unread[axis] = room.value() % window.stride[axis];
  }
  Tensor result = transposed(gradient, filters, window, groups, unread);
  for (int64_t axis = 1; axis < gradient.rank() - 1; ++axis)
    result = strided(result, axis, 0, shape[axis], 1);
  return result;
}

/// Gives the gradient of the filters, which is a sum over the batch and the positions.
constexpr Tensor filter_gradient(const Tensor& x, const Tensor& gradient, const Sliding& window,
                                 int64_t groups) {
  const Tensor taps = taps_of(x, window);
  const int64_t axes = x.rank() - 2;
  const Shape sizes = subshape(taps.shape(), axes + 1, taps.rank() - 1);
  const Dim& outputs = gradient.extent(-1);
  const Shape inputs_last = joined(joined(Shape{outputs}, sizes), {x.extent(-1) / groups});
  const Tensor rows = flatten(gradient, 0, -2);
  Tensor sums;
  if (groups == 1) {
    sums = contract(swap_axes(rows, 0, 1), swap_axes(flatten(flatten(taps, axes + 1), 0, -2), 0, 1));
  } else if (x.extent(-1) == groups && outputs == groups) {
    const Tensor products = taps * unflatten(gradient, -1, joined(Shape(axes, 1), {outputs}));
    sums = swap_axes(flatten(sum(products, axes_between(0, axes + 1)), 0, -2), 0, 1);
  } else {
    const Tensor patches = reshape(taps, {rows.extent(0), element_count(sizes), x.extent(-1)});
    sums = contract(swap_axes(by_group(unsqueeze(rows, 1), groups), 1, 2),
                    swap_axes(by_group(patches, groups), 1, 2));
  }
  return transpose(reshape(sums, inputs_last), joined(Axes{0, axes + 1}, axes_between(1, axes + 1)));
}

/// Checks what both directions need, and gives the window with the size of the filters.
constexpr Sliding window_of_filters(std::string_view op, const Tensor& x, const Tensor& filters,
                                    Sliding window, int64_t groups) {
  const int64_t axes = sliding_axes(op, x, window);
  require(filters.rank() == x.rank() && element_count(filters.shape()).is_static() &&
              element_count(filters.shape()) != 0,
          op, ": ", filters.type(), " is not a fixed number of filters for ", x.type());
  require(groups > 0 && filters.extent(0) % groups == 0, op, ": ", groups,
          " groups do not divide the filters ", filters.type());
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t size = filters.extent(axis + 2).value();
    require(window.size[axis] == 1 || window.size[axis] == size, op, ": the window has ", window.size[axis],
            " taps where the filters ", filters.type(), " have ", size);
    window.size[axis] = size;
  }
  return window;
}

} // namespace detail

/// Convolves `x` with filters [outputs, channels / groups, taps...], as PyTorch's conv1d to conv3d do. The
/// window need not repeat the size of the filters.
constexpr Tensor convolve(const Operand& x, const Tensor& filters, Sliding window = {}, int64_t groups = 1) {
  const Attribution here(x);
  window = detail::window_of_filters("convolve", x, filters, window, groups);
  require(filters.extent(1) * groups == x.extent(-1), "convolve: in ", groups, " groups, the filters ",
          filters.type(), " do not take the channels of ", x.type());
  const Tensor weights = convert(filters, widened(filters.dtype()));
  Tensor signal = convert(x, widened(x.dtype()));
  if (window.border != Border::zeros) signal = detail::apply_padding(signal, window);
  const Tensor y = detail::convolved(signal, weights, window, groups);
  // A gradient has no shape errors to find, and would use up the steps that a constant expression may take.
  if (std::is_constant_evaluated()) return y;
  return custom_gradient(y, {signal, weights}, [&](const Tensor& gradient) {
    return Tensors{detail::signal_gradient(gradient, weights, window, groups, signal.shape()),
                   detail::filter_gradient(signal, gradient, window, groups)};
  });
}

/// Spreads each position of `x` over a window, by filters [channels, outputs / groups, taps...], as PyTorch's
/// conv_transpose1d to conv_transpose3d do. The padding is cut from the result, and `output_padding` added.
constexpr Tensor convolve_transposed(const Operand& x, const Tensor& filters, Sliding window = {},
                                     int64_t groups = 1, const PerAxis& output_padding = 0) {
  const Attribution here(x);
  constexpr std::string_view op = "convolve_transposed";
  window = detail::window_of_filters(op, x, filters, window, groups);
  require(filters.extent(0) == x.extent(-1), op, ": the filters ", filters.type(),
          " do not take the channels of ", x.type());
  require(window.border == Border::zeros, op, ": the border must be zeros");
  require(output_padding.fits(x.rank() - 2), op, ": the output's padding does not suit ", x.type());
  for (int64_t axis = 0; axis < x.rank() - 2; ++axis)
    require(output_padding[axis] >= 0 &&
                output_padding[axis] < std::max(window.stride[axis], window.dilation[axis]),
            op, ": the output's padding must be below the stride or the dilation");
  const Tensor weights = convert(filters, widened(filters.dtype()));
  const Tensor signal = convert(x, widened(x.dtype()));
  const Tensor y = detail::transposed(signal, weights, window, groups, output_padding);
  if (std::is_constant_evaluated()) return y;
  return custom_gradient(y, {signal, weights}, [&](Tensor gradient) {
    // Without the positions that no window reaches, the convolution has the signal's shape.
    Sliding back = window;
    back.padding_after = window.padding_after.value_or(window.padding);
    for (int64_t axis = 0; axis < x.rank() - 2; ++axis) {
      const int64_t after = window.after(axis) - output_padding[axis];
      gradient = detail::pad_or_cut(gradient, axis + 1, 0, std::min<int64_t>(after, 0));
      (*back.padding_after)[axis] = std::max<int64_t>(after, 0);
    }
    return Tensors{detail::convolved(gradient, weights, back, groups),
                   detail::filter_gradient(gradient, signal, back, groups)};
  });
}

namespace nn {

struct Convolution {
  bool bias = false;
  int64_t groups = 1;
  std::optional<Fill> fill = {}; ///< initialises the weight; by default as PyTorch does
  PerAxis output_padding = 0;    ///< is for a transposed convolution
};

} // namespace nn

namespace detail {

/// Declares "weight" [first, second / groups, taps...], applies it, and adds "bias" if that is asked for.
template <typename Apply>
constexpr Tensor filter_layer(const Scope& scope, const Tensor& x, const Dim& first, const Dim& second,
                              const Sliding& window, const nn::Convolution& options, Apply apply) {
  const int64_t axes = sliding_axes("convolution", x, window);
  require(options.groups > 0 && first % options.groups == 0 && second % options.groups == 0,
          "convolution: ", options.groups, " groups do not divide ", first, " and ", second, " channels");
  Shape shape = {first, second / options.groups};
  for (int64_t axis = 0; axis < axes; ++axis) shape.push_back(window.size[axis]);
  const Fill fill = fan_in_uniform(element_count(subshape(shape, 1, axes + 2)).value());
  const Tensor y = apply(scope.parameter("weight", shape, options.fill.value_or(fill), widened(x.dtype())));
  if (!options.bias) return named(scope, y);
  return named(scope, y + scope.parameter("bias", {y.extent(-1)}, fill, y.dtype()));
}

} // namespace detail

namespace nn {

/// This is PyTorch's Conv1d, Conv2d or Conv3d.
constexpr Tensor convolution(const Scope& scope, const Operand& x, int64_t channels, const Sliding& window,
                             const Convolution& options = {}) {
  const Attribution here(x);
  return detail::filter_layer(scope, x, channels, x.extent(-1), window, options, [&](const Tensor& weight) {
    return convolve(x, weight, window, options.groups);
  });
}

/// This is PyTorch's ConvTranspose1d, ConvTranspose2d or ConvTranspose3d.
constexpr Tensor transposed_convolution(const Scope& scope, const Operand& x, int64_t channels,
                                        const Sliding& window, const Convolution& options = {}) {
  const Attribution here(x);
  return detail::filter_layer(scope, x, x.extent(-1), channels, window, options, [&](const Tensor& weight) {
    return convolve_transposed(x, weight, window, options.groups, options.output_padding);
  });
}

} // namespace nn
} // namespace fh
