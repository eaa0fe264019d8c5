#include "compiler/import/onnx/value.h"

#include <fh/nn/windows.h>

namespace fh::onnx {

DType stored_as(Element element) {
  require(element_bytes(element) > 0, "the element type ", element_name(element), " is not supported");
  if (element == Element::u8) return i8;
  if (element == Element::u64) return i64;
  return dtype_named(element_name(element)).value_or(i32);
}

DType held_as(Element element) {
  if (element == Element::u8) return i32;
  return element == Element::u32 ? i64 : stored_as(element);
}

Element element_of(DType dtype) {
  constexpr std::array elements = {Element::f64, Element::f32, Element::bf16, Element::f16,
                                   Element::i8,  Element::i32, Element::i64,  Element::boolean};
  return elements[static_cast<size_t>(dtype)];
}

Tensor literal_tensor(Model& model, const std::vector<Literal>& numbers, const Type& type) {
  if (numbers.size() > 1) return reshape(model.constants(numbers, type.dtype), type.shape);
  if (!numbers.empty()) return model.full(type.shape, numbers[0], type.dtype);
  return model.full(type.shape, 0, type.dtype);
}

Tensor wrapped(const Tensor& x, Element element) {
  if (element == Element::u8) return x & 0xFF;
  if (element == Element::u16) return x & 0xFFFF;
  if (element == Element::u32) return x & 0xFFFF'FFFF;
  return element == Element::i16 ? ((x + 0x8000) & 0xFFFF) - 0x8000 : x;
}

Value from_stored(const Tensor& stored, Element element) {
  if (stored.dtype() == held_as(element)) return {stored, element};
  Value value(wrapped(convert(stored, held_as(element)), element), element);
  value.stored = stored;
  return value;
}

Tensor ordered(const Tensor& x, Element element) { return element == Element::u64 ? x ^ INT64_MIN : x; }

Value cast(const Value& x, Element to) {
  const Tensor& from = x.tensor;
  if (x.element == Element::u64 && is_real(to))
    return {convert(from, f64) + where(from < 0, detail::constant(from.graph(), 0x1p64, f64), 0), to};
  if (is_real(x.element) && to == Element::u64) {
    const Tensor wide = convert(from, f64);
    return {convert(where(wide >= 0x1p63, wide - 0x1p64, wide), i64), to};
  }
  return {from, to};
}

namespace {

int64_t with_channels_last(int64_t axis, int64_t rank) { return axis < 2 ? axis * (rank - 1) : axis - 1; }

/// A graph's own transposes do not count: they say which layout it wants next.
bool has_channels_last(const Tensor& x) { return x.graph().facts[x.id()].only_restores_layout; }

} // namespace

Tensor channels_last(const Tensor& x) {
  if (has_channels_last(x)) return {x.graph(), x.graph().nodes[x.id()].operands[0]};
  require(x.rank() >= 2, x.type(), " is not [batch, channels, ...]");
  return transpose(x, joined(joined(Axes{0}, detail::axes_between(2, x.rank())), {1}));
}

Tensor channels_second(const Tensor& x) {
  const Tensor moved = transpose(x, joined(Axes{0, x.rank() - 1}, detail::axes_between(1, x.rank() - 1)));
  if (moved.id() != x.id()) x.graph().facts[moved.id()].only_restores_layout = true;
  return moved;
}

Layout::Layout(const Tensor& x) : rank_(has_channels_last(x) ? x.rank() : 0) {}

Layout Layout::common_to(const Values& operands) {
  Layout widest;
  int64_t rank = 0;
  for (const Value& operand : operands) {
    if (!operand.tensor.is_set()) continue;
    rank = std::max(rank, operand.tensor.rank());
    widest.rank_ = std::max(widest.rank_, Layout(operand.tensor).rank_);
  }
  return widest.rank_ == rank ? widest : Layout();
}

Tensor Layout::enter(const Tensor& operand) const {
  if (rank_ == 0 || operand.rank() == 0) return operand;
  require(operand.rank() <= rank_, operand.type(), " has more than ", rank_, " axes");
  return channels_last(reshape(operand, joined(Shape(rank_ - operand.rank(), 1), operand.shape())));
}

int64_t Layout::axis(int64_t axis) const { return rank_ == 0 ? axis : with_channels_last(axis, rank_); }

Tensor convert_in_layout(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  const Layout layout(x);
  return layout.leave(convert(layout.enter(x), dtype));
}

} // namespace fh::onnx
