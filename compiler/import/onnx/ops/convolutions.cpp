// Ops that slide a window over one to three axes.
#include "compiler/import/onnx/call.h"

namespace fh::onnx {
namespace {

PerAxis per_axis(const Axes& numbers, size_t first, size_t count) {
  PerAxis each = 0;
  for (size_t axis = 0; axis < count; ++axis) each[static_cast<int64_t>(axis)] = numbers[first + axis];
  return each;
}

/// Gives an attribute that has `count` numbers.
Axes listed(const Call& c, std::string_view name, size_t count, int64_t otherwise) {
  Axes numbers = c.integers(name, Axes(count, otherwise));
  require(numbers.size() == count, "its attribute '", name, "' must have ", count, " numbers");
  return numbers;
}

/// Reads the attributes of the window, except `auto_pad`, which needs the extents of the signal.
Sliding stated_window(const Call& c, const Axes& size) {
  const size_t axes = size.size();
  require(axes >= 1 && axes <= PerAxis::max_axes, "it is supported over one to three axes");
  const Axes pads = listed(c, "pads", 2 * axes, 0);
  const Axes strides = listed(c, "strides", axes, 1);
  require(std::ranges::min(strides) > 0, "its strides must be positive");
  return {per_axis(size, 0, axes), per_axis(strides, 0, axes), per_axis(pads, 0, axes),
          per_axis(listed(c, "dilations", axes, 1), 0, axes), per_axis(pads, axes, axes)};
}

std::string_view auto_pad(const Call& c) {
  return c.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

/// Divides the padding of an axis between its two ends. SAME_UPPER puts an odd position at the end.
void share_padding(const Call& c, Sliding& window, int64_t axis, int64_t total) {
  const int64_t less = total >> 1;
  window.padding[axis] = auto_pad(c) == "SAME_UPPER" ? less : total - less;
  PerAxis after = window.padding_after.value_or(0);
  after[axis] = total - window.padding[axis];
  window.padding_after = after;
}

Sliding window_over(const Call& c, const Tensor& x, const Axes& size) {
  require(std::ssize(size) == x.rank() - 2, "its kernel does not have an extent for each axis of the signal");
  Sliding window = stated_window(c, size);
  for (int64_t axis = 0; auto_pad(c).starts_with("SAME") && axis < x.rank() - 2; ++axis) {
    const int64_t last_reach = ((x.extent(axis + 1) - 1) % window.stride[axis]).value() + 1;
    share_padding(c, window, axis, std::max<int64_t>(window.span(axis) - last_reach, 0));
  }
  return window;
}

Axes kernel_of(const Call& c, const Tensor& filters) {
  Axes size;
  for (int64_t axis = 2; axis < filters.rank(); ++axis) size.push_back(filters.extent(axis).value());
  require(c.integers("kernel_shape", size) == size, "its kernel_shape is not that of the filters ",
          filters.type());
  return size;
}

Tensor with_bias(const Call& c, const Tensor& y) { return channels_second(c.has(2) ? y + c[2] : y); }

Tensor transposed_convolution(const Call& c) {
  const Tensor x = channels_last(c[0]);
  const Axes size = kernel_of(c, c[1]);
  require(c[1].rank() == x.rank(), "the filters ", c[1].type(), " do not suit the signal");
  Sliding window = stated_window(c, size);
  const Axes extra = listed(c, "output_padding", size.size(), 0);
  const Axes wanted = c.integers("output_shape");
  require(wanted.empty() || wanted.size() >= size.size(), "its output_shape lacks an axis");
  Axes lacking(size.size(), 0);
  PerAxis after = 0;
  for (int64_t axis = 0; axis < std::ssize(size); ++axis) {
    const int64_t stride = window.stride[axis];
    const Dim whole = ((x.extent(axis + 1) - 1) * stride) + window.span(axis) + extra[axis];
    if (auto_pad(c).starts_with("SAME") || !wanted.empty()) {
      const Dim length =
          wanted.empty() ? x.extent(axis + 1) * stride : Dim(wanted[wanted.size() - size.size() + axis]);
      const int64_t total = (whole - length).value();
      share_padding(c, window, axis, std::max<int64_t>(total, 0));
      lacking[axis] = std::max<int64_t>(-total, 0);
    }
    // Padding crops the result of a transposed convolution. Output padding first cancels the crop at the end,
    // and only the rest is added as zeros.
    const int64_t gain = extra[axis] + lacking[axis] - window.after(axis);
    after[axis] = std::max<int64_t>(-gain, 0);
    lacking[axis] = std::max<int64_t>(gain, 0);
  }
  window.padding_after = after;
  Tensor y = convolve_transposed(x, c[1], window, c.integer("group", 1));
  for (int64_t axis = 0; axis < std::ssize(size); ++axis) y = pad(y, axis + 1, 0, lacking[axis]);
  return with_bias(c, y);
}

/// Columns are added back into an image by a transposed convolution, whose filters each have one tap.
Tensor columns_to_image(const Call& c) {
  const Axes image = c.constants(1);
  const Axes block = c.constants(2);
  require(image.size() == block.size() && c[0].rank() == 3, "its shapes do not suit ", c[0].type());
  const Sliding window = stated_window(c, block);
  Shape places = {c[0].extent(0)};
  Shape taps;
  PerAxis unreached = 0;
  for (int64_t axis = 0; axis < std::ssize(block); ++axis) {
    taps.push_back(block[axis]);
    const Dim room = Dim(image[axis]) + window.padding[axis] + window.after(axis) - window.span(axis);
    places.push_back((room / window.stride[axis]) + 1);
    unreached[axis] = (room % window.stride[axis]).value();
  }
  const int64_t count = element_count(taps).value();
  const Dim& rows = c[0].extent(1);
  const Tensor picks = unsqueeze(c.model().range(0, rows) % count, 1) == c.model().range(0, count);
  const Tensor filters = reshape(convert(picks, c[0].dtype()), joined(Shape{rows, 1}, taps));
  const Tensor columns = reshape(channels_last(c[0]), joined(places, {rows}));
  return channels_second(convolve_transposed(columns, filters, window, (rows / count).value(), unreached));
}

/// Holds what the kinds of pooling share.
struct Pool {
  explicit Pool(const Call& c)
      : x(channels_last(c[0])), window(window_over(c, x, c.integers("kernel_shape"))),
        options{c.flag("ceil_mode") && auto_pad(c) == "NOTSET", false} {}

  /// Gives [batch, positions..., taps, channels].
  Tensor taps_of(const Tensor& signal, const Literal& outside) const {
    return flatten(unfold(signal, detail::pooling_window("pool", x, window, options), outside), x.rank() - 1,
                   -2);
  }

  Tensor x;
  Sliding window;
  Pooling options;
};

/// Gives the place of each element, as MaxPool counts it. With `storage_order` the first axis runs fastest.
Tensor pool_indices(const Call& c) {
  const Tensor x = c[0];
  Axes order = detail::axes_between(0, x.rank());
  if (c.flag("storage_order")) std::reverse(order.begin() + 2, order.end());
  return channels_last(
      transpose(reshape(c.model().range(0, element_count(x.shape())), transpose(x, order).shape()), order));
}

Values max_pool_op(const Call& c) {
  Pool pool(c);
  if (!is_real(c.element())) pool.x = convert(pool.x, f32);
  c.ignore({"storage_order"});
  const Tensor y = max_pool(pool.x, pool.window, pool.options);
  if (!c.wants(1)) return {channels_second(y)};
  const Tensor is_maximum = pool.taps_of(pool.x, -infinity) == unsqueeze(y, -2);
  const Tensor first =
      min(where(is_maximum, pool.taps_of(pool_indices(c), rules::max_extent), rules::max_extent), -2);
  return {channels_second(y), {channels_second(first), Element::i64}};
}

Tensor average_pool_op(const Call& c) {
  Pool pool(c);
  pool.options.counts_padding = c.flag("count_include_pad");
  return channels_second(average_pool(pool.x, pool.window, pool.options));
}

Tensor lp_pool(const Call& c) {
  const Pool pool(c);
  const auto p = static_cast<double>(c.integer("p", 2));
  return channels_second(pow(sum(pool.taps_of(pow(abs(pool.x), p), 0), -2), 1 / p));
}

Tensor max_unpool(const Call& c) {
  const Tensor x = c[0];
  const Axes size = c.integers("kernel_shape");
  require(std::ssize(size) == x.rank() - 2, "its kernel does not have an extent for each axis of the signal");
  const Sliding window = stated_window(c, size);
  Shape shape = x.shape();
  for (int64_t axis = 0; axis < std::ssize(size); ++axis)
    shape[axis + 2] = ((shape[axis + 2] - 1) * window.stride[axis]) + size[axis] - window.padding[axis] -
                      window.after(axis);
  // ONNX's tests count the places within the shape above, and ONNX Runtime within `output_shape`.
  require(!c.has(2) || c.sizes(2) == shape, "an output_shape other than ", shape, " is not supported");
  return reshape(scatter(c.model().full({element_count(shape)}, 0, x.dtype()), c[1], x), shape);
}

Values causal_convolution_with_state(const Call& c) {
  const Tensor x = channels_last(c[0]);
  const Dim kept = c[1].extent(2) - 1;
  const Tensor whole = c.has(3) ? concat({channels_last(c[3]), x}, 1) : pad(x, 1, kept, 0);
  Tensor y = convolve(whole, c[1], {}, x.extent(-1).value());
  if (c.has(2)) y += c[2];
  if (c.choice("activation", {"none", "silu", "swish"}) != "none")
    y = silu(convert(convert(y, held_as(c.element())), y.dtype()));
  return {channels_second(y), channels_second(slice(whole, 1, x.extent(1), whole.extent(1)))};
}

} // namespace

Tensor convolve_as(const Call& call, const Tensor& x, const Value& filters) {
  const Sliding window = window_over(call, x, kernel_of(call, filters.tensor));
  const int64_t groups = call.integer("group", 1);
  if (!filters.quantized.scale.is_set()) return convolve(x, filters.tensor, window, groups);
  return times_quantized(flatten(detail::taps_of(x, window), x.rank() - 1), filters.quantized);
}

Definitions convolution_ops() {
  return {
      {"AveragePool", average_pool_op},
      {"CausalConvWithState", causal_convolution_with_state},
      {"Col2Im", columns_to_image},
      {"Conv", [](const Call& c) { return with_bias(c, convolve_as(c, channels_last(c[0]), c.value(1))); }},
      {"ConvTranspose", transposed_convolution},
      {"LpPool", lp_pool},
      {"MaxPool", max_pool_op},
      {"MaxUnpool", max_unpool},
  };
}

} // namespace fh::onnx
