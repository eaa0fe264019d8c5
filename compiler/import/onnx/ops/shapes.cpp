// Ops that make tensors, tell their shapes, or rearrange their elements.
#include "compiler/import/onnx/call.h"

namespace fh::onnx {
namespace {

Value constant(const Call& c) {
  if (const AttributeProto* given = c.attribute("value"); given != nullptr && given->tensor)
    return c.import_tensor(*given->tensor);
  const auto listed = [&](const auto& numbers, DType dtype, bool is_scalar) {
    const Tensor vector =
        numbers.empty() ? c.model().full({0}, 0, dtype) : c.model().constants(numbers, dtype);
    return Value(is_scalar ? reshape(vector, {}) : vector, element_of(dtype));
  };
  for (const std::string_view name : {"value_float", "value_floats"})
    if (const AttributeProto* given = c.attribute(name))
      return listed(given->reals, f32, !name.ends_with('s'));
  for (const std::string_view name : {"value_int", "value_ints"})
    if (const AttributeProto* given = c.attribute(name))
      return listed(given->integers, i64, !name.ends_with('s'));
  throw ModelError("only dense numbers are supported");
}

Value constant_of_shape(const Call& c) {
  const AttributeProto* given = c.attribute("value");
  if (given == nullptr || !given->tensor) return {c.model().full(c.sizes(0), 0), Element::f32};
  const Value one = c.import_tensor(*given->tensor);
  return {broadcast(reshape(one.tensor, {}), c.sizes(0)), one.element};
}

Value shape(const Call& c) {
  const Tensor x = c.bits(0);
  const auto place = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const int64_t end = place(c.integer("end", x.rank()));
  Tensors extents;
  for (int64_t axis = place(c.integer("start", 0)); axis < end; ++axis)
    extents.push_back(c.model().scalar(x.extent(axis), i64));
  return {extents.empty() ? c.model().full({0}, 0, i64) : stack(extents, 0), Element::i64};
}

Tensor range(const Call& c) {
  c.ignore({"stash_type"});
  Dim count;
  if (is_real(c.element())) {
    const auto number = [&](int64_t input) {
      const std::vector<double> all = c.real_constants(input);
      require(all.size() == 1, "its inputs must be single numbers");
      return all[0];
    };
    const double steps = std::ceil((number(1) - number(0)) / number(2));
    require(steps <= rules::max_extent, "it has too many steps");
    count = static_cast<int64_t>(std::max(steps, 0.0));
  } else {
    // Dividing a size adds the divisor to a remainder, which must not overflow.
    constexpr int64_t max_step = INT64_MAX / 2;
    const int64_t step = c.constant(2);
    require(step != 0 && step >= -max_step && step <= max_step, "its step cannot be ", step);
    require(c.sizes(0).size() == 1 && c.sizes(1).size() == 1, "its inputs must be single numbers");
    count = max(ceil_div((c.sizes(1)[0] - c.sizes(0)[0]) * (step < 0 ? -1 : 1), std::abs(step)), 0);
  }
  return reshape(c[0], {}) + (convert(c.model().range(0, count), c[0].dtype()) * reshape(c[2], {}));
}

Tensor reshape_op(const Call& c) {
  const Tensor x = c.bits(0);
  const bool allows_zero = c.flag("allowzero");
  Shape shape = c.sizes(1);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    if (shape[axis] == 0 && !allows_zero) shape[axis] = x.extent(axis);
  return reshape(x, shape);
}

Tensor flatten_op(const Call& c) {
  const Tensor x = c.bits(0);
  const int64_t given = c.integer("axis", 1);
  const int64_t axis = given == x.rank() ? given : x.axis(given);
  return reshape(
      x, {element_count(subshape(x.shape(), 0, axis)), element_count(subshape(x.shape(), axis, x.rank()))});
}

Tensor squeeze_op(const Call& c) {
  const Tensor x = c.bits(0);
  const Axes axes = AxisSet(c.integers_or_input("axes", 1)).of(x);
  const bool takes_all = !c.has(1) && c.attribute("axes") == nullptr;
  Shape kept;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Dim& extent = x.extent(axis);
    const bool goes =
        takes_all ? extent.min() <= 1 && extent.value() == 1 : std::ranges::count(axes, axis) > 0;
    if (!goes) kept.push_back(extent);
  }
  return reshape(x, kept);
}

Tensor unsqueeze_op(const Call& c) {
  Tensor x = c.bits(0);
  Axes axes = c.integers_or_input("axes", 1);
  for (int64_t& axis : axes) axis += axis < 0 ? x.rank() + std::ssize(axes) : 0;
  std::ranges::sort(axes);
  for (const int64_t axis : axes) x = unsqueeze(x, axis);
  return x;
}

Tensor transpose_op(const Call& c) {
  Axes reversed = detail::axes_between(0, c.bits(0).rank());
  std::ranges::reverse(reversed);
  return transpose(c.bits(0), c.integers("perm", reversed));
}

Tensor concat_op(const Call& c) {
  Values operands;
  for (int64_t input = 0; input < c.input_count(); ++input) operands.push_back(c.bits(input));
  const Layout layout = Layout::common_to(operands);
  Tensors parts;
  for (const Value& operand : operands) parts.push_back(layout.enter(operand.tensor));
  return layout.leave(concat(parts, layout.axis(c.bits(0).axis(c.integer("axis")))));
}

Values split_op(const Call& c) {
  const Tensor x = c.bits(0);
  const int64_t axis = x.axis(c.integer("axis", 0));
  const int64_t count = c.integer("num_outputs", c.output_count());
  require(count == c.output_count(), "it must have ", count, " outputs");
  Shape lengths = c.has(1) ? c.sizes(1) : Shape();
  for (const int64_t length : c.integers("split")) lengths.push_back(length);
  if (lengths.empty()) {
    lengths = Shape(count - 1, ceil_div(x.extent(axis), count));
    lengths.push_back(x.extent(axis) - (ceil_div(x.extent(axis), count) * (count - 1)));
  }
  const Layout layout(x);
  Values parts;
  for (const Tensor& part : split(layout.enter(x), layout.axis(axis), lengths))
    parts.push_back(layout.leave(part));
  return parts;
}

/// Counts a negative position from the end, and clamps it. A slice that runs backward has a `lowest` of -1.
Dim slice_position(Dim position, const Dim& extent, int64_t lowest) {
  if (position.is_static())
    position = std::clamp(position.value(), -rules::max_extent - 2, rules::max_extent);
  require(position.max() < 0 || position.min() >= 0, "the sign of the position ", position,
          " depends on the sizes");
  if (position.max() < 0) position += extent;
  return min(max(position, lowest), extent + lowest);
}

Tensor slice_op(const Call& c) {
  Shape starts = c.has(1) ? c.sizes(1) : Shape();
  Shape ends = c.has(1) ? c.sizes(2) : Shape();
  for (const int64_t start : c.integers("starts")) starts.push_back(start);
  for (const int64_t end : c.integers("ends")) ends.push_back(end);
  Axes axes = c.integers_or_input("axes", 3);
  if (axes.empty()) axes = detail::axes_between(0, std::ssize(starts));
  const Axes steps = c.has(4) ? c.constants(4) : Axes(starts.size(), 1);
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
          "its starts, ends, axes and steps differ in number");
  const Layout layout(c.bits(0));
  Tensor x = layout.enter(c.bits(0));
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = layout.axis(x.axis(axes[i]));
    const int64_t step = std::clamp(steps[i], -rules::max_extent, rules::max_extent);
    const int64_t lowest = step < 0 ? -1 : 0;
    const Dim start = max(slice_position(starts[i], x.extent(axis), lowest), 0);
    const Dim distance = (slice_position(ends[i], x.extent(axis), lowest) - start) * (step < 0 ? -1 : 1);
    const Dim length = x.extent(axis) == 0 ? Dim(0) : max(ceil_div(distance, std::abs(step)), 0);
    x = detail::strided(x, axis, length == 0 ? length : start, length, step);
  }
  return layout.leave(x);
}

Tensor expand(const Call& c) {
  return broadcast(c.bits(0), detail::common_shape("Expand", c.bits(0).type(), {i64, c.sizes(1)}));
}

Tensor tile(const Call& c) {
  Tensor x = c.bits(0);
  const Shape repeats = c.sizes(1);
  require(std::ssize(repeats) == x.rank(), "it needs a count for each axis of ", x.type());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    const Tensor apart = unsqueeze(x, axis);
    x = flatten(broadcast(apart, apart.type().with_extent(axis, repeats[axis]).shape), axis, axis + 1);
  }
  return x;
}

/// A negative count cuts the axis.
Tensor pad_with(const Tensor& x, int64_t axis, const Dim& before, const Dim& after, const Tensor& filler) {
  const auto margin = [&](const Dim& count) {
    return broadcast(filler, x.type().with_extent(axis, max(count, 0)).shape);
  };
  const Tensor padded = concat({margin(before), x, margin(after)}, axis);
  if (before.min() >= 0 && after.min() >= 0) return padded;
  return detail::strided(padded, axis, max(before * -1, 0), x.extent(axis) + before + after, 1);
}

Tensor pad_op(const Call& c) {
  const Layout layout(c.bits(0));
  Tensor x = layout.enter(c.bits(0));
  Shape pads = c.has(1) ? c.sizes(1) : Shape();
  for (const int64_t count : c.integers("pads")) pads.push_back(count);
  const Axes axes = c.has(3) ? c.constants(3) : detail::axes_between(0, x.rank());
  require(pads.size() == 2 * axes.size(), "it needs two counts for each axis");
  const std::map<std::string_view, Border> borders = {{"constant", Border::zeros},
                                                      {"reflect", Border::reflect},
                                                      {"edge", Border::replicate},
                                                      {"wrap", Border::circular}};
  const Border border = borders.at(c.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  const Tensor filler =
      c.has(2) ? reshape(c.bits(2), {}) : convert(c.model().full({}, c.real("value", 0)), x.dtype());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = layout.axis(x.axis(axes[i]));
    const Dim& before = pads[i];
    const Dim& after = pads[axes.size() + i];
    if (before == 0 && after == 0) continue;
    x = border == Border::zeros ? pad_with(x, axis, before, after, filler)
                                : pad(x, axis, before.value(), after.value(), border);
  }
  return layout.leave(x);
}

Tensor center_crop_pad(const Call& c) {
  Tensor x = c.bits(0);
  const Axes extents = c.constants(1);
  const Axes axes = c.integers("axes", detail::axes_between(0, x.rank()));
  require(extents.size() == axes.size(), "it needs an extent for each axis");
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t more = (Dim(extents[i]) - x.extent(axes[i])).value();
    x = detail::pad_or_cut(x, x.axis(axes[i]), more / 2, more - (more / 2));
  }
  return x;
}

Tensor depth_to_space(const Call& c) {
  const int64_t block = c.integer("blocksize");
  const Tensor x = channels_last(c.bits(0));
  const Tensor apart = c.choice("mode", {"DCR", "CRD"}) == "DCR"
                           ? transpose(unflatten(x, -1, {block, block, -1}), {0, 1, 3, 2, 4, 5})
                           : transpose(unflatten(x, -1, {-1, block, block}), {0, 1, 4, 2, 5, 3});
  return channels_second(flatten(flatten(apart, 3, 4), 1, 2));
}

Tensor space_to_depth(const Call& c) {
  const int64_t block = c.integer("blocksize");
  const Tensor apart = unflatten(unflatten(channels_last(c.bits(0)), 2, {-1, block}), 1, {-1, block});
  return channels_second(flatten(transpose(apart, {0, 1, 3, 2, 4, 5}), 3));
}

/// Gives each element's column less its row.
Tensor diagonals(const Tensor& x) { return convert(positions(x, -1) - positions(x, -2), i64); }

Tensor triangle(const Call& c) {
  const Tensor offsets = diagonals(c.bits(0));
  const Argument edge = c.has(1) ? Argument(reshape(c[1], {})) : Argument(0);
  return where(c.flag("upper", true) ? offsets >= edge : offsets <= edge, c.bits(0), 0);
}

Values dropout_op(const Call& c) {
  c.ignore({"ratio", "seed"});
  const bool trains = c.has(2) && c.constant(2) != 0;
  require(!trains || (c.has(1) && c.real_constants(1) == std::vector{0.0}),
          "it draws random numbers; export the model after eval()");
  return {c.value(0), c.model().full(c.bits(0).shape(), 1, boolean)};
}

} // namespace

Definitions shape_ops() {
  return {
      {"CenterCropPad", center_crop_pad},
      {"Concat", concat_op},
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"DepthToSpace", depth_to_space},
      {"Dropout", dropout_op},
      {"Expand", expand},
      {"EyeLike",
       [](const Call& c) {
         return Value(diagonals(c.bits(0)) == c.integer("k", 0),
                      c.element_attribute("dtype").value_or(c.element()));
       }},
      {"Flatten", flatten_op},
      {"Identity", [](const Call& c) { return c.value(0); }},
      {"Pad", pad_op},
      {"Range", range},
      {"Reshape", reshape_op},
      {"Shape", shape},
      {"Size",
       [](const Call& c) {
         return Value(c.model().scalar(element_count(c.bits(0).shape()), i64), Element::i64);
       }},
      {"Slice", slice_op},
      {"SpaceToDepth", space_to_depth},
      {"Split", split_op},
      {"Squeeze", squeeze_op},
      {"Tile", tile},
      {"Transpose", transpose_op},
      {"Trilu", triangle},
      {"Unsqueeze", unsqueeze_op},
  };
}

} // namespace fh::onnx
