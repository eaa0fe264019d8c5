// Windows that slide over a signal [batch, axes..., channels] of one to three axes, and pooling over them.
// The channels come last, so that a position is a row of a matmul.
#pragma once

#include "fh/ops/reductions.h"

namespace fh {

/// Holds one number for all the axes of a signal, or one for each.
class PerAxis {
public:
  /// A signal's windows have twice its axes, beside the batch and the channels.
  static constexpr int64_t max_axes = (rules::max_rank - 2) / 2;

  constexpr PerAxis(int64_t all) : numbers_{all, all, all} {}
  constexpr PerAxis(int64_t first, int64_t second) : numbers_{first, second}, count_(2) {}
  constexpr PerAxis(int64_t first, int64_t second, int64_t third)
      : numbers_{first, second, third}, count_(3) {}

  constexpr bool fits(int64_t axes) const { return count_ == 0 || count_ == axes; }
  constexpr int64_t& operator[](int64_t axis) { return numbers_[axis]; }
  constexpr int64_t operator[](int64_t axis) const { return numbers_[axis]; }

private:
  std::array<int64_t, max_axes> numbers_;
  int64_t count_ = 0;
};

/// These are PyTorch's padding modes. They extend the signal 1 2 3 as follows:
///
///   zeros       0 0 | 1 2 3 | 0 0
///   reflect     3 2 | 1 2 3 | 2 1
///   replicate   1 1 | 1 2 3 | 3 3
///   circular    2 3 | 1 2 3 | 1 2
enum class Border : uint8_t { zeros, reflect, replicate, circular };

struct Sliding {
  PerAxis size = 1;
  PerAxis stride = 1;
  PerAxis padding = 0;
  PerAxis dilation = 1;
  /// If this is set, `padding` is only that before the signal.
  std::optional<PerAxis> padding_after = {};
  Border border = Border::zeros;

  constexpr int64_t after(int64_t axis) const { return padding_after.value_or(padding)[axis]; }
  /// Gives the number of positions from the first tap to the last.
  constexpr int64_t span(int64_t axis) const { return ((size[axis] - 1) * dilation[axis]) + 1; }
};

constexpr Tensor pad(const Operand& x, int64_t axis, int64_t before, int64_t after, Border border) {
  const Attribution here(x);
  if (border == Border::zeros) return pad(x, axis, before, after);
  const Dim& length = x.extent(axis);
  const int64_t widest = std::max(before, after);
  require(std::min(before, after) >= 0, "pad: cannot add ", before, " and ", after, " positions");
  require(border == Border::replicate || rules::may_fit(widest + (border == Border::reflect ? 1 : 0), length),
          "pad: axis ", axis, " of ", x.type(), " is too short to fill ", widest, " positions");
  const auto run = [&](const Dim& start, int64_t count, int64_t step) {
    return detail::strided(x, x.axis(axis), start, count, step);
  };
  const auto margin = [&](bool is_before, int64_t count) {
    if (count == 0) return run(0, 0, 1);
    if (border == Border::reflect) return is_before ? run(count, count, -1) : run(length - 2, count, -1);
    if (border == Border::circular) return is_before ? run(length - count, count, 1) : run(0, count, 1);
    const Tensor edge = is_before ? run(0, 1, 1) : run(length - 1, 1, 1);
    return broadcast(edge, x.type().with_extent(axis, count).shape);
  };
  return concat({margin(true, before), x, margin(false, after)}, axis);
}

namespace detail {

/// Checks that `x` is a signal which the window suits, and gives the number of its axes.
constexpr int64_t sliding_axes(std::string_view op, const Tensor& x, const Sliding& window) {
  const int64_t axes = x.rank() - 2;
  require(axes >= 1 && axes <= PerAxis::max_axes, op,
          ": needs [batch, axes..., channels] with one to three axes, but got ", x.type());
  for (const PerAxis& numbers :
       {window.size, window.stride, window.padding, window.dilation, window.padding_after.value_or(0)})
    require(numbers.fits(axes), op, ": the window does not have a number for each of the ", axes, " axes of ",
            x.type());
  for (int64_t axis = 0; axis < axes; ++axis) {
    require(std::min({window.size[axis], window.stride[axis], window.dilation[axis]}) > 0, op,
            ": the size, stride and dilation must be positive");
    const int64_t least = std::min(window.padding[axis], window.after(axis));
    require(least >= 0, op, ": the padding is ", least, ", below 0");
  }
  return axes;
}

/// Pads `x` as the window says, and takes the padding out of the window.
constexpr Tensor apply_padding(Tensor x, Sliding& window, const Literal& outside = 0) {
  for (int64_t axis = 0; axis < x.rank() - 2; ++axis) {
    const int64_t before = window.padding[axis];
    if (before + window.after(axis) == 0) continue;
    if (window.border == Border::zeros)
      x = pad(x, axis + 1, before, window.after(axis), outside);
    else
      x = pad(x, axis + 1, before, window.after(axis), window.border);
  }
  window = {.size = window.size, .stride = window.stride, .dilation = window.dilation};
  return x;
}

constexpr Axes axes_between(int64_t first, int64_t end) {
  Axes axes;
  for (int64_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

} // namespace detail

/// Returns what lies under each position of the window, as [batch, positions..., taps..., channels].
constexpr Tensor unfold(const Operand& x, Sliding window, const Literal& outside = 0) {
  const Attribution here(x);
  const int64_t axes = detail::sliding_axes("unfold", x, window);
  Tensor taps = detail::apply_padding(x, window, outside);
  for (int64_t axis = 0; axis < axes; ++axis)
    taps = windows(taps, axis + 1, window.size[axis], window.stride[axis], window.dilation[axis]);
  const Axes leading = joined(detail::axes_between(0, axes + 1), detail::axes_between(axes + 2, taps.rank()));
  return transpose(taps, joined(leading, {axes + 1}));
}

struct Pooling {
  /// With this, as with PyTorch's `ceil_mode`, a last window may reach past the padding.
  bool rounds_up = false;
  /// Whether an average counts the padding as zeros, as it does by default in PyTorch.
  bool counts_padding = true;
};

namespace detail {

/// Adds the padding that `rounds_up` needs.
constexpr Sliding pooling_window(std::string_view op, const Tensor& x, Sliding window,
                                 const Pooling& options) {
  const int64_t axes = sliding_axes(op, x, window);
  PerAxis after = window.padding_after.value_or(window.padding);
  for (int64_t axis = 0; options.rounds_up && axis < axes; ++axis) {
    const int64_t stride = window.stride[axis];
    const int64_t starts_below = x.extent(axis + 1).value() + window.padding[axis];
    const int64_t room = starts_below + after[axis] - window.span(axis);
    const int64_t last_start = (room + stride - 1) / stride * stride;
    if (last_start < starts_below) after[axis] += last_start - room;
  }
  window.padding_after = after;
  return window;
}

constexpr void require_overlap(std::string_view op, const Tensor& x, const Sliding& window) {
  for (int64_t axis = 0; axis < x.rank() - 2; ++axis) {
    const int64_t padding = std::max(window.padding[axis], window.after(axis));
    require(padding < window.span(axis), op, ": a window of ", window.span(axis),
            " would lie wholly in a padding of ", padding);
  }
}

/// Combines the taps of each window.
constexpr Tensor over_taps(Function function, const Tensor& taps) {
  return reduce(function, taps, axes_between(taps.rank() / 2, taps.rank() - 1), Reduced::drop);
}

} // namespace detail

/// Where several taps hold the maximum, they share its gradient equally.
constexpr Tensor max_pool(const Operand& x, const Sliding& window, const Pooling& options = {}) {
  const Attribution here(x);
  const Sliding whole = detail::pooling_window("max_pool", x, window, options);
  detail::require_overlap("max_pool", x, window);
  return detail::over_taps(Function::max, unfold(x, whole, -infinity));
}

constexpr Tensor average_pool(const Operand& x, const Sliding& window, const Pooling& options = {}) {
  const Attribution here(x);
  const Sliding whole = detail::pooling_window("average_pool", x, window, options);
  const Tensor taps = unfold(x, whole);
  if (options.counts_padding && !options.rounds_up)
    return mean(taps, detail::axes_between(x.rank() - 1, taps.rank() - 1));

  // Pooling a signal of ones counts the taps that lie within it.
  const Tensor sums = detail::over_taps(Function::add, taps);
  Sliding rest = whole;
  Shape counted = x.type().with_extent(0, 1).with_extent(-1, 1).shape;
  if (!options.counts_padding) detail::require_overlap("average_pool", x, window);
  for (int64_t axis = 0; options.counts_padding && axis < x.rank() - 2; ++axis) {
    counted[axis + 1] += window.padding[axis] + window.after(axis);
    (*rest.padding_after)[axis] -= window.after(axis);
    rest.padding[axis] = 0;
  }
  const Tensor ones = broadcast(detail::constant(x.graph(), 1, sums.dtype()), counted);
  return sums / detail::over_taps(Function::add, unfold(ones, rest));
}

} // namespace fh
