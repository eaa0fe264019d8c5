// Element-wise maths, comparisons and conversions. Shapes broadcast as in NumPy. A C++ number takes
// the type of the tensor beside it; tensors are never converted silently.
#pragma once

#include "fh/ops/views.h"

#include <limits>

namespace fh {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// Holds a C++ number. Integers are kept separately, because a double cannot hold every i64.
struct Literal {
  template <std::integral Integer>
  constexpr Literal(Integer value) : integer(static_cast<int64_t>(value)), real(static_cast<double>(value)) {}
  template <std::floating_point Real>
  constexpr Literal(Real value) : real(value) {}

  std::optional<int64_t> integer;
  double real;
};

namespace detail {

/// Gives the number as an integer of that type, and refuses it if it is none.
constexpr int64_t whole_number(const Literal& value, DType dtype) {
  rules::constant(!value.integer, dtype);
  const int64_t number = value.integer.value_or(0);
  const bool fits = dtype == boolean
                        ? number == 0 || number == 1
                        : dtype == i64 || (number >> ((8 * byte_width(dtype)) - 1)) == (number >> 63);
  require(fits, "the number ", number, " does not fit in ", dtype);
  return number;
}

inline void note_element(const Tensor& node, const Literal& value) {
  if (is_float(node.dtype()))
    node.graph().facts[node.id()].reals.push_back(value.real);
  else
    with_integers(node, value.integer.value_or(0));
}

constexpr Tensor constant(Graph& graph, const Literal& value, DType dtype) {
  Tensor node;
  if (is_float(dtype))
    node = add_node(graph, "constant", {dtype, {}}, {}, {}, spell_all('(', spell(value.real), ')'));
  else
    node = add_node(graph, "constant", {dtype, {}}, {}, {}, spell_all('(', whole_number(value, dtype), ')'));
  if (!std::is_constant_evaluated()) note_element(node, value);
  return node;
}

template <typename Numbers>
constexpr Tensor dense(Graph& graph, const Numbers& values, DType dtype) {
  const Type type = rules::dense(is_float(dtype), dtype, std::ssize(values));
  Text list;
  for (const Literal value : values) {
    list << (list.empty() ? ": " : ", ");
    if (!is_float(dtype))
      list << whole_number(value, dtype);
    else if (!std::is_constant_evaluated())
      list << "0x" << hexadecimal(std::bit_cast<uint64_t>(value.real), 16);
  }
  const Tensor node = add_node(graph, "dense", type, {},
                               spell_all("values = array<", is_float(dtype) ? f64 : i64, list, '>'));
  if (!std::is_constant_evaluated())
    for (const Literal value : values) note_element(node, value);
  return node;
}

constexpr Tensor iota(Graph& graph, const Dim& count) { return add_node(graph, "iota", {i32, {count}}); }

constexpr Tensor size(Graph& graph, const Dim& dim) {
  // A call computes the size without checks, so its bounds are taken here, which refuses an overflow.
  static_cast<void>(dim.min());
  static_cast<void>(dim.max());
  return with_integers(add_node(graph, "size", {i64, {}}, {}, {}, spell_all('(', spell(dim), ')')), dim);
}

} // namespace detail

/// An argument of an element-wise op is a tensor or a number.
struct Argument {
  constexpr Argument(const Tensor& tensor, Site site = Site::current()) : tensor(tensor), site(site) {}
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  constexpr Argument(Number number, Site site = Site::current()) : literal(number), site(site) {}

  Tensor tensor;
  std::optional<Literal> literal;
  Site site;
};

namespace detail {

constexpr Shape common_shape(std::string_view op, const Type& a, const Type& b) {
  Shape result = a.rank() >= b.rank() ? a.shape : b.shape;
  for (int64_t back = 1; back <= std::min(a.rank(), b.rank()); ++back) {
    const Dim& left = a.extent(-back);
    const Dim& right = b.extent(-back);
    require(left == right || left == 1 || right == 1, op, ": ", a, " and ", b, " do not broadcast");
    result[std::ssize(result) - back] = left == 1 ? right : left;
  }
  return result;
}

constexpr Tensor map(Function function, std::initializer_list<Argument> list) {
  const Argument* const arguments = list.begin();
  const std::string_view name = info(function).name;
  Tensor last;
  for (const Argument& argument : list)
    if (!argument.literal) last = argument.tensor;
  require_at(arguments[0].site, last.is_set(), name, ": needs a tensor that has a value");
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names in the table are string literals.
  const Attribution here(last.graph(), arguments[0].site,
                         function == Function::select ? "where" : name.data());

  // In where(condition, 1.0, 0.0) no tensor lends the numbers a type.
  const bool untyped = function == Function::select && arguments[1].literal && arguments[2].literal;
  const DType literal_type = untyped ? f32 : last.dtype();
  List<Tensor> operands;
  Type common;
  for (const Argument& argument : list) {
    operands.push_back(argument.literal ? constant(last.graph(), *argument.literal, literal_type)
                                        : argument.tensor);
    common = {operands.back().dtype(), common_shape(name, common, operands.back().type())};
  }
  for (Tensor& operand : operands) operand = broadcast(operand, common.shape);
  return add_node(last.graph(), "map", rules::map(function, types_of(operands)), operands, {},
                  detail::quoted(name));
}

constexpr Tensor map(Function function, const Operand& x) { return map(function, {Argument(x, x.site)}); }

} // namespace detail

/// Floats round to the nearest. A float becomes an integer by truncation, saturating, with NaN as 0.
/// Integers wrap. Anything but zero is true.
constexpr Tensor convert(const Operand& x, DType dtype) {
  const Attribution here(x);
  if (x.dtype() == dtype) return x;
  return detail::add_node(x.graph(), "convert", {dtype, x.shape()}, {x});
}

/// Returns `x`, which `grad` then treats as a constant.
constexpr Tensor stop_gradient(const Operand& x) {
  const Attribution here(x);
  return detail::add_node(x.graph(), "stop_gradient", x.type(), {x});
}

constexpr Tensor full_like(const Operand& x, const Literal& value) {
  const Attribution here(x);
  return broadcast(detail::constant(x.graph(), value, x.dtype()), x.shape());
}

/// Returns each element's position along `axis`, as i32 that broadcasts against `x`.
constexpr Tensor positions(const Operand& x, int64_t axis) {
  const Attribution here(x);
  Shape shape(x.rank() - x.axis(axis), 1);
  shape[0] = x.extent(axis);
  return reshape(detail::iota(x.graph(), shape[0]), shape);
}

// clang-format off
constexpr Tensor operator-(const Operand& x) { return detail::map(Function::neg, x); }
constexpr Tensor abs(const Operand& x) { return detail::map(Function::abs, x); }
constexpr Tensor floor(const Operand& x) { return detail::map(Function::floor, x); }
constexpr Tensor round(const Operand& x) { return detail::map(Function::round, x); }
constexpr Tensor sqrt(const Operand& x) { return detail::map(Function::sqrt, x); }
constexpr Tensor exp(const Operand& x) { return detail::map(Function::exp, x); }
constexpr Tensor expm1(const Operand& x) { return detail::map(Function::expm1, x); }
constexpr Tensor log(const Operand& x) { return detail::map(Function::log, x); }
constexpr Tensor log1p(const Operand& x) { return detail::map(Function::log1p, x); }
constexpr Tensor tanh(const Operand& x) { return detail::map(Function::tanh, x); }
constexpr Tensor sigmoid(const Operand& x) { return detail::map(Function::sigmoid, x); }
constexpr Tensor erf(const Operand& x) { return detail::map(Function::erf, x); }
constexpr Tensor sin(const Operand& x) { return detail::map(Function::sin, x); }
constexpr Tensor cos(const Operand& x) { return detail::map(Function::cos, x); }

constexpr Tensor operator+(Argument a, Argument b) { return detail::map(Function::add, {a, b}); }
constexpr Tensor operator-(Argument a, Argument b) { return detail::map(Function::sub, {a, b}); }
constexpr Tensor operator*(Argument a, Argument b) { return detail::map(Function::mul, {a, b}); }
constexpr Tensor operator/(Argument a, Argument b) { return detail::map(Function::div, {a, b}); }
constexpr Tensor operator%(Argument a, Argument b) { return detail::map(Function::rem, {a, b}); }
constexpr Tensor pow(Argument a, Argument b) { return detail::map(Function::pow, {a, b}); }
constexpr Tensor maximum(Argument a, Argument b) { return detail::map(Function::max, {a, b}); }
constexpr Tensor minimum(Argument a, Argument b) { return detail::map(Function::min, {a, b}); }

constexpr Tensor operator==(Argument a, Argument b) { return detail::map(Function::eq, {a, b}); }
constexpr Tensor operator!=(Argument a, Argument b) { return detail::map(Function::ne, {a, b}); }
constexpr Tensor operator<(Argument a, Argument b) { return detail::map(Function::lt, {a, b}); }
constexpr Tensor operator<=(Argument a, Argument b) { return detail::map(Function::le, {a, b}); }
constexpr Tensor operator>(Argument a, Argument b) { return detail::map(Function::lt, {b, a}); }
constexpr Tensor operator>=(Argument a, Argument b) { return detail::map(Function::le, {b, a}); }

constexpr Tensor operator&(Argument a, Argument b) { return detail::map(Function::bit_and, {a, b}); }
constexpr Tensor operator|(Argument a, Argument b) { return detail::map(Function::bit_or, {a, b}); }
constexpr Tensor operator^(Argument a, Argument b) { return detail::map(Function::bit_xor, {a, b}); }
constexpr Tensor shift_left(Argument a, Argument b) { return detail::map(Function::shl, {a, b}); }
constexpr Tensor shift_right(Argument a, Argument b) { return detail::map(Function::shr, {a, b}); }

// `a += b` means `a = a + b`, so other copies of the handle keep their value. These do not take a State, which
// changes only through Entry::write.
constexpr Tensor& operator+=(std::same_as<Tensor> auto& a, Argument b) { return a = Argument(a, b.site) + b; }
constexpr Tensor& operator-=(std::same_as<Tensor> auto& a, Argument b) { return a = Argument(a, b.site) - b; }
constexpr Tensor& operator*=(std::same_as<Tensor> auto& a, Argument b) { return a = Argument(a, b.site) * b; }
constexpr Tensor& operator/=(std::same_as<Tensor> auto& a, Argument b) { return a = Argument(a, b.site) / b; }
constexpr Tensor& operator%=(std::same_as<Tensor> auto& a, Argument b) { return a = Argument(a, b.site) % b; }
constexpr Tensor& operator&=(std::same_as<Tensor> auto& a, Argument b) { return a = Argument(a, b.site) & b; }
constexpr Tensor& operator|=(std::same_as<Tensor> auto& a, Argument b) { return a = Argument(a, b.site) | b; }
constexpr Tensor& operator^=(std::same_as<Tensor> auto& a, Argument b) { return a = Argument(a, b.site) ^ b; }
// clang-format on

constexpr Tensor where(Argument condition, Argument then, Argument otherwise) {
  return detail::map(Function::select, {condition, then, otherwise});
}

constexpr Tensor operator!(const Operand& x) { return Argument(x, x.site) == 0; }
constexpr Tensor operator~(const Operand& x) {
  return Argument(x, x.site) ^ (x.dtype(x.site) == boolean ? 1 : -1);
}
constexpr Tensor is_nan(const Operand& x) { return Argument(x, x.site) != x; }

/// Gives `one`, broadcast to the shape of `many`, in calls in which `size` is 1, and `many` in all others. A
/// variant of the entry that knows which it is computes only that.
constexpr Tensor if_one(const Dim& size, const Operand& one, const Tensor& many) {
  const Attribution here(one);
  return where(detail::size(one.graph(), size) == 1, broadcast(one, many.shape()), many);
}

constexpr Tensor square(const Operand& x) {
  const Attribution here(x);
  return x * x;
}

constexpr Tensor rsqrt(const Operand& x) {
  const Attribution here(x);
  return 1 / sqrt(x);
}

constexpr Tensor clamp(const Operand& x, Argument low, Argument high) {
  const Attribution here(x);
  if (!is_float(x.dtype())) return minimum(maximum(x, low), high);
  // At a bound `x` gets the whole gradient, as in PyTorch, where `maximum` and `minimum` would give it half.
  const Tensor floored = maximum(x, low);
  const Tensor raised = where(x >= low, x, floored);
  const Tensor capped = minimum(raised, high);
  return where(raised <= high, raised, capped);
}

} // namespace fh
