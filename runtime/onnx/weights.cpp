#include "runtime/onnx/weights.h"

#include "runtime/support/halves.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace fh::onnx {
namespace {

using Order = std::vector<int64_t>;

/// The integer kernels take this many values of a row at a time.
constexpr int64_t unit = 32;

/// Gives the order of the axes that makes [N, K] of a weight, or none if the use multiplies no such matrix.
Order order_for(const Uses::Use& use, const TensorProto& weight, bool includes_filters) {
  if (use.node == nullptr || use.input != 1) return {};
  const std::string& op = use.node->op;
  if (weight.shape.size() == 2 && (op == "MatMul" || op == "Gemm"))
    return use.node->integer("transB", 0) != 0 ? Order{0, 1} : Order{1, 0};
  if (!includes_filters || op != "Conv" || use.node->integer("group", 1) != 1 || weight.shape.size() < 3 ||
      weight.shape[1] % unit != 0)
    return {};
  Order order(weight.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Order agreed_order(std::span<const Uses::Use> uses, const auto& order_of) {
  Order order = uses.empty() ? Order() : order_of(uses[0]);
  return std::ranges::all_of(uses, [&](const Uses::Use& use) { return order_of(use) == order; }) ? order
                                                                                                 : Order();
}

/// A tensor of bytes counts as an int8 matrix if it is only dequantized, with one scale or one for each row,
/// and then multiplied.
Order order_of_bytes(const TensorProto& weight, const Uses& uses) {
  return agreed_order(uses.of(weight.name), [&](const Uses::Use& use) -> Order {
    const NodeProto* node = use.node;
    if (node == nullptr || node->op != "DequantizeLinear" || use.input != 0 || node->outputs.size() != 1)
      return {};
    Order order = agreed_order(uses.of(node->outputs[0]),
                               [&](const Uses::Use& next) { return order_for(next, weight, true); });
    const TensorProto* scale = uses.initializer(node->input(1));
    const auto rank = static_cast<int64_t>(weight.shape.size());
    if (order.empty() || scale == nullptr || node->integer("block_size", 0) != 0) return {};
    return scale->count() == 1 || (node->integer("axis", 1) % rank + rank) % rank == order[0] ? order
                                                                                              : Order();
  });
}

/// q4_0 and q4_1 store their scales as f16, so the largest must lie well within its range of normal numbers.
bool fits_halves(const TensorProto& scales) {
  double largest = 0;
  for (int64_t i = 0; i < scales.count(); ++i) largest = std::max(largest, std::abs(scales.real(i)));
  return largest >= 1e-3 && largest <= 1e3;
}

bool show_as_nibbles(Weight& weight, const Uses& uses) {
  const std::span<const Uses::Use> all = uses.of(weight.source->name);
  const NodeProto* node = all.size() == 1 && all[0].input == 1 ? all[0].node : nullptr;
  if (node == nullptr || node->op != "com.microsoft.MatMulNBits" || node->integer("bits", 4) != 4)
    return false;
  const io::Shape& shape = weight.source->shape;
  const TensorProto* scales = uses.initializer(node->input(2));
  const TensorProto* zeros = uses.initializer(node->input(3));
  if (shape.size() != 3 || shape[2] % (unit / 2) != 0 || node->integer("K", 0) != 2 * shape[1] * shape[2] ||
      scales == nullptr || !is_real(scales->element) || scales->count() != shape[0] * shape[1] ||
      !fits_halves(*scales))
    return false;
  const bool are_packed =
      zeros != nullptr && zeros->element == Element::u8 && zeros->count() == shape[0] * ((shape[1] + 1) / 2);
  if (!node->input(3).empty() && !are_packed) return false;
  weight.scales = scales;
  weight.zero_points = zeros;
  weight.form = Weight::Form::nibbles;
  weight.view = {weight.view.name, zeros != nullptr ? "q4_1" : "q4_0", {shape[0], node->integer("K", 0)}, {}};
  return true;
}

void append_bytes_of(std::vector<std::byte>& bytes, const auto& number) {
  const io::Bytes own = std::as_bytes(std::span(&number, 1));
  bytes.insert(bytes.end(), own.begin(), own.end());
}

/// ONNX pairs neighbours in a byte, whereas these formats pair values that lie 16 apart.
std::vector<std::byte> nibble_blocks(const Weight& weight) {
  const io::Shape& shape = weight.source->shape;
  const auto nibble = [](const TensorProto& tensor, int64_t index) {
    return tensor.integer(index / 2) >> (index % 2 * 4) & 15;
  };
  std::vector<std::byte> blocks;
  for (int64_t first = 0; first < 2 * weight.source->count(); first += unit) {
    const int64_t block = first / (2 * shape[2]);
    const uint16_t scale = io::to_f16(weight.scales->real(block));
    append_bytes_of(blocks, scale);
    if (weight.zero_points != nullptr) {
      const int64_t zero =
          nibble(*weight.zero_points, (block / shape[1] * ((shape[1] + 1) / 2 * 2)) + (block % shape[1]));
      append_bytes_of(blocks, io::to_f16(-io::from_f16(scale) * static_cast<float>(zero)));
    }
    for (int64_t i = first; i < first + (unit / 2); ++i)
      blocks.push_back(
          static_cast<std::byte>(nibble(*weight.source, i) | nibble(*weight.source, i + (unit / 2)) << 4));
  }
  return blocks;
}

/// Gives the place in the source of each element of the matrix's first row.
std::vector<int64_t> places_in_row(const io::Shape& shape, const Order& order) {
  std::vector<int64_t> places = {0};
  for (const int64_t axis : std::span(order).subspan(1)) {
    const int64_t stride = io::element_count(std::span(shape).subspan(axis + 1));
    std::vector<int64_t> finer;
    for (const int64_t place : places)
      for (int64_t i = 0; i < shape[axis]; ++i) finer.push_back(place + (i * stride));
    places = std::move(finer);
  }
  return places;
}

std::vector<std::byte> matrix_rows(const Weight& weight) {
  const TensorProto& source = *weight.source;
  const std::vector<int64_t> places = places_in_row(source.shape, weight.order);
  const int64_t row_stride = io::element_count(std::span(source.shape).subspan(weight.order[0] + 1));
  const int64_t width = element_bytes(source.element);
  const bool is_int8 = weight.form == Weight::Form::int8;
  constexpr float scale = 1;
  const int64_t header = is_int8 ? sizeof scale : 0;
  const int64_t row_bytes =
      header + (is_int8 ? (std::ssize(places) + unit - 1) / unit * unit : std::ssize(places) * width);
  std::vector<std::byte> rows(weight.view.shape[0] * row_bytes);
  for (int64_t row = 0; row < weight.view.shape[0]; ++row) {
    std::byte* at = &rows[row * row_bytes];
    std::memcpy(at, &scale, header);
    at += header;
    for (const int64_t place : places) {
      at = std::copy_n(&source.bytes[((row * row_stride) + place) * width], width, at);
      if (source.element == Element::u8) at[-1] ^= std::byte{0x80};
    }
  }
  return rows;
}

} // namespace

Weight Weight::of(const TensorProto& tensor, const Uses& uses, const std::string& name) {
  Weight weight{&tensor, {name, element_name(tensor.element), tensor.shape, tensor.bytes}};
  if (tensor.is_initializer && tensor.count() > 0) {
    if (tensor.element == Element::u8 && show_as_nibbles(weight, uses)) return weight;
    if (tensor.element == Element::u8 || tensor.element == Element::i8)
      weight.order = order_of_bytes(tensor, uses);
    if (is_real(tensor.element))
      weight.order = agreed_order(uses.of(tensor.name),
                                  [&](const Uses::Use& use) { return order_for(use, tensor, false); });
  }
  if (!weight.order.empty() && (!is_real(tensor.element) || weight.order[0] != 0)) {
    const int64_t rows = tensor.shape[weight.order[0]];
    weight.form = is_real(tensor.element) ? Form::matrix : Form::int8;
    weight.view = {
        name, weight.form == Form::int8 ? "int8" : weight.view.type, {rows, tensor.count() / rows}, {}};
  } else if (tensor.element == Element::i16 || tensor.element == Element::u16) {
    weight.view = {name, "i32", tensor.shape, {}};
  } else if (weight.view.type.starts_with('u')) {
    weight.view.type[0] = 'i';
  }
  return weight;
}

std::vector<std::byte> Weight::converted() const {
  if (form == Form::nibbles) return nibble_blocks(*this);
  if (form != Form::plain) return matrix_rows(*this);
  std::vector<std::byte> bytes;
  for (int64_t i = 0; i < source->count(); ++i)
    append_bytes_of(bytes, static_cast<int32_t>(source->integer(i)));
  return bytes;
}

} // namespace fh::onnx
