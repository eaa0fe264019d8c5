// Ops on quantized tensors. A dequantized weight keeps its bytes beside its values, so that the matmul or the
// convolution that takes it runs on the integer kernels.
#include "compiler/import/onnx/call.h"

namespace fh::onnx {
namespace {

/// Makes a scale or a zero point broadcast against `x`: it is one number, one for each position of an axis,
/// or one for each block along that.
Tensor spread(const Call& c, const Tensor& numbers, const Tensor& x) {
  const int64_t given = c.integer("axis", 1);
  const int64_t block = c.integer("block_size", 0);
  if (element_count(numbers.shape()) == 1) return reshape(numbers, {});
  const int64_t axis = x.axis(given);
  if (block == 0) return along_axis(numbers, axis, x.rank());
  return gather(numbers, c.model().range(0, x.extent(axis)) / block, axis);
}

Value saturated(const Tensor& rounded, Element to) {
  require(!is_real(to) && element_bytes(to) <= 2, "it cannot quantize to ", element_name(to));
  const int64_t count = int64_t{1} << (8 * element_bytes(to));
  const int64_t lowest = to == Element::i8 || to == Element::i16 ? -count / 2 : 0;
  return {minimum(maximum(rounded, lowest), lowest + count - 1), to};
}

Value quantize(const Call& c) {
  c.ignore({"saturate"});
  const Element to = c.element_attribute("output_dtype").value_or(c.has(2) ? c.element(2) : Element::u8);
  const DType precision = held_as(c.element_attribute("precision").value_or(c.element(1)));
  const Layout layout = element_count(c[1].shape()) == 1 ? Layout(c[0]) : Layout();
  const Tensor x = convert(layout.enter(c[0]), widened(precision));
  c.freeze(1);
  Tensor steps = round(convert(convert(x / spread(c, convert(c[1], x.dtype()), x), precision), f32));
  if (c.has(2)) steps += spread(c, convert(c[2], f32), x);
  const Value codes = saturated(steps, to);
  return {layout.leave(codes.tensor), codes.element};
}

Value dequantize_op(const Call& c) {
  const Layout layout = element_count(c[1].shape()) == 1 ? Layout(c[0]) : Layout();
  const Tensor x = convert(layout.enter(c[0]), f32);
  const Tensor scale = convert(c[1], f32);
  const Tensor zero = c.has(2) ? convert(c[2], f32) : c.model().full({}, 0);
  c.freeze(1);
  Value result(layout.leave((x - spread(c, zero, x)) * spread(c, scale, x)),
               c.element_attribute("output_dtype").value_or(c.element(1)));
  if (const Tensor matrix = c.value(0).quantized.matrix; matrix.is_set()) {
    // The matrix holds unsigned codes less 128.
    const Tensor offset = along_axis(zero, 0, 1) - (c.element() == Element::u8 ? 128 : 0);
    const Numbers* known = c.find(offset);
    const bool is_symmetric =
        known != nullptr && std::ranges::count(*known, 0, &Number::real) == std::ssize(*known);
    result.quantized = {matrix, is_symmetric ? Tensor() : offset, along_axis(scale, 0, 1)};
  }
  return result;
}

Values quantize_dynamically(const Call& c) {
  const Tensor low = minimum(min(c[0]), 0);
  const Tensor width = maximum(max(c[0]), 0) - low;
  const Tensor scale = where(width == 0, 1, width) / 255;
  const Value zero = saturated(round(-low / scale), Element::u8);
  return {saturated(round(c[0] / scale) + zero.tensor, Element::u8), scale, zero};
}

/// Gives the input less its zero point, which if it is a vector runs along `axis`. The type sums `depth`
/// products of such numbers exactly.
Tensor centred(const Call& c, int64_t input, int64_t zero, int64_t axis, const Dim& depth) {
  const DType exact = depth.max() <= (1 << 24) / (255 * 255) ? f32 : f64;
  const Tensor x = convert_in_layout(c[input], exact);
  if (!c.has(zero)) return x;
  const Tensor offset = convert(c[zero], exact);
  if (offset.rank() > 1) return x - offset;
  return x - (element_count(offset.shape()) == 1 ? reshape(offset, {})
                                                 : along_axis(offset, x.axis(axis), x.rank()));
}

/// The arguments are the numbers of the inputs: the second operand, and the zero points of both.
Tensor integer_matmul(const Call& c, int64_t right, int64_t left_zero, int64_t right_zero) {
  const Dim depth = c[0].extent(-1);
  return matmul(centred(c, 0, left_zero, -2, depth), centred(c, right, right_zero, -1, depth));
}

Tensor integer_convolution(const Call& c, int64_t filters, int64_t signal_zero, int64_t filter_zero) {
  const Dim depth = element_count(subshape(c[filters].shape(), c[filters].axis(1), c[filters].rank()));
  return convolve_as(c, channels_last(centred(c, 0, signal_zero, 1, depth)),
                     centred(c, filters, filter_zero, 0, depth));
}

/// The QLinear ops have their scales as the inputs 1, 4 and 6, and the result's zero point as 7.
Value requantized(const Call& c, const Tensor& sums, const Tensor& left_scale) {
  for (const int64_t scale : {1, 4, 6}) c.freeze(scale);
  return saturated(round(convert(sums, f32) * (left_scale * c[4] / c[6])) + convert(c[7], f32), c.element(7));
}

Value quantized_matmul(const Call& c) {
  return requantized(c, integer_matmul(c, 3, 2, 5), c[1].rank() == 1 ? along_axis(c[1], 0, 2) : c[1]);
}

Value quantized_convolution(const Call& c) {
  const Tensor sums = integer_convolution(c, 3, 2, 5);
  const Value codes = requantized(c, c.has(8) ? sums + convert(c[8], sums.dtype()) : sums, c[1]);
  return {channels_second(codes.tensor), codes.element};
}

/// Gives the `count` codes of each row, which are packed from the low bits of a byte up.
Tensor unpacked(const Call& c, const Tensor& bytes, int64_t rows, int64_t bits, const Dim& count) {
  const Tensor shifts = c.model().range(0, 8 / bits) * bits;
  const Tensor codes = shift_right(reshape(bytes, {rows, -1, 1}), shifts) & ((1 << bits) - 1);
  return convert(slice(flatten(codes, 1), 1, 0, count), f32);
}

Tensor matmul_n_bits(const Call& c) {
  c.ignore({"accuracy_level"});
  const int64_t rows = c.integer("N");
  const int64_t depth = c.integer("K");
  const int64_t bits = c.integer("bits", 4);
  const int64_t block = c.integer("block_size");
  require((bits == 2 || bits == 4 || bits == 8) && !c.has(4),
          "only 2, 4 and 8 bits without g_idx are supported");
  Tensor matrix = c.value(1).quantized.matrix;
  if (!matrix.is_set()) {
    const Dim blocks = ceil_div(depth, block);
    Tensor zero = c.model().full({rows, blocks}, 1 << (bits - 1));
    if (c.has(3))
      zero = is_real(c.element(3)) ? reshape(c[3], zero.shape()) : unpacked(c, c[3], rows, bits, blocks);
    const Tensor codes = unflatten(unpacked(c, c[1], rows, bits, blocks * block), 1, {blocks, block});
    c.freeze(2);
    matrix = slice(flatten((codes - unsqueeze(zero, 2)) * reshape(c[2], {rows, blocks, 1}), 1), 1, 0, depth);
  }
  return c.has(5) ? contract(c[0], matrix) + c[5] : contract(c[0], matrix);
}

} // namespace

Tensor times_quantized(const Tensor& x, const QuantizedWeight& weight) {
  const Tensor product = contract(x, weight.matrix);
  return (weight.zero.is_set() ? product - (sum(x, -1, keep_axes) * weight.zero) : product) * weight.scale;
}

Definitions quantization_ops() {
  return {
      {"ConvInteger",
       [](const Call& c) { return Value(channels_second(integer_convolution(c, 1, 2, 3)), Element::i32); }},
      {"DequantizeLinear", dequantize_op},
      {"DynamicQuantizeLinear", quantize_dynamically},
      {"MatMulInteger", [](const Call& c) { return Value(integer_matmul(c, 1, 2, 3), Element::i32); }},
      {"QLinearConv", quantized_convolution},
      {"QLinearMatMul", quantized_matmul},
      {"QuantizeLinear", quantize},
      {"com.microsoft.MatMulNBits", matmul_n_bits},
  };
}

} // namespace fh::onnx
