#include "compiler/import/onnx/evaluator.h"

#include "runtime/support/halves.h"

#include <fh/core/sizes.h>

#include <cmath>

namespace fh::onnx {
namespace {

constexpr int64_t max_evaluated_elements = 256;

struct Op : Node, NodeFacts {};

struct Known {
  const Type& type;
  const Numbers& numbers;
};

/// Anything that cannot be decided is a ModelError, as arithmetic on sizes already makes it.
[[noreturn]] void undecided() { throw ModelError("undecided"); }

Number truth(bool holds) { return {holds ? 1 : 0}; }

bool is_below(const Dim& a, const Dim& b) {
  if (a.max() < b.min() || a.min() >= b.max()) return a.max() < b.min();
  const Dim difference = a - b;
  if (difference.max() >= 0 && difference.min() < 0) undecided();
  return difference.max() < 0;
}

bool are_equal(const Dim& a, const Dim& b) { return a == b || !(is_below(a, b) || is_below(b, a)); }

Number rounded_to(DType dtype, Number number) {
  if (dtype == f32) number.real = static_cast<float>(number.real);
  if (dtype == f16) number.real = io::from_f16(io::to_f16(number.real));
  if (dtype == bf16) number.real = io::from_bf16(io::to_bf16(number.real));
  const int64_t spare_bits = 64 - (8 * byte_width(dtype));
  for (const int64_t bound : {number.whole.min(), number.whole.max()})
    if (is_integer(dtype) && (bound << spare_bits >> spare_bits) != bound) undecided();
  return number;
}

Number converted(const Number& x, DType from, DType to) {
  if (to == boolean) return truth(is_float(from) ? x.real != 0 : !are_equal(x.whole, 0));
  if (is_float(from) == is_float(to)) return x;
  if (is_float(to)) return {0, static_cast<double>(x.whole.value())};
  if (!(std::abs(x.real) < 0x1p62)) undecided();
  return {static_cast<int64_t>(x.real)};
}

Number on_reals(Function function, double a, double b) {
  switch (function) {
  case Function::neg: return {0, -a};
  case Function::abs: return {0, std::abs(a)};
  case Function::floor: return {0, std::floor(a)};
  case Function::round: return {0, std::nearbyint(a)};
  case Function::sqrt: return {0, std::sqrt(a)};
  case Function::add: return {0, a + b};
  case Function::sub: return {0, a - b};
  case Function::mul: return {0, a * b};
  case Function::div: return {0, a / b};
  case Function::pow: return {0, std::pow(a, b)};
  case Function::max: return {0, a > b || std::isnan(a) ? a : b};
  case Function::min: return {0, a < b || std::isnan(a) ? a : b};
  case Function::eq: return truth(a == b);
  case Function::ne: return truth(a != b);
  case Function::lt: return truth(a < b);
  case Function::le: return truth(a <= b);
  default: undecided();
  }
}

/// Rounds toward zero, as the generated code does.
Dim quotient(const Dim& a, const Dim& b) {
  if (b == 0 || b == -1) return a * b;
  if (a.is_static() && b.is_static()) return a.value() / b.value();
  if (Dim exact; b.min() > 0 && detail::divide_exactly(a, b, exact)) return exact;
  if (a.min() < 0) undecided();
  return a / b.value();
}

Number on_sizes(Function function, const Dim& a, const Dim& b) {
  switch (function) {
  case Function::neg: return {a * -1};
  case Function::abs: return {is_below(a, 0) ? a * -1 : a};
  case Function::add: return {a + b};
  case Function::sub: return {a - b};
  case Function::mul: return {a * b};
  case Function::div: return {quotient(a, b)};
  case Function::rem: return {b == 0 ? b : a - (quotient(a, b) * b)};
  case Function::max: return {a.min() >= b.max() ? a : max(a, b)};
  case Function::min: return {a.max() <= b.min() ? a : min(a, b)};
  case Function::eq: return truth(are_equal(a, b));
  case Function::ne: return truth(!are_equal(a, b));
  case Function::lt: return truth(is_below(a, b));
  case Function::le: return truth(!is_below(b, a));
  case Function::bit_and: return {a.value() & b.value()};
  case Function::bit_or: return {a.value() | b.value()};
  case Function::bit_xor: return {a.value() ^ b.value()};
  default: undecided();
  }
}

Number applied(const Op& node, DType dtype, const Number& a, const Number& b) {
  const std::string_view quoted = node.subject.view();
  const std::optional<Function> function = function_named(quoted.substr(1, quoted.size() - 2));
  if (!function) undecided();
  return is_float(dtype) ? on_reals(*function, a.real, b.real) : on_sizes(*function, a.whole, b.whole);
}

Axes coordinates_of(int64_t index, const Shape& shape) {
  Axes coordinates(shape.size(), 0);
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis].value())
    coordinates[axis] = index % shape[axis].value();
  return coordinates;
}

/// The coordinates broadcast: they may have more axes, and any value along an axis of extent 1.
const Number& element(const Known& tensor, const Axes& coordinates) {
  int64_t index = 0;
  const int64_t* coordinate = coordinates.end() - tensor.type.rank();
  for (const Dim& extent : tensor.type.shape) {
    index = (index * extent.value()) + (extent == 1 ? 0 : *coordinate);
    ++coordinate;
  }
  return tensor.numbers.at(index);
}

Number gathered(const Op& node, const Known& source, const Known& indices, const Axes& at) {
  const int64_t axis = node.integers[0].value();
  const int64_t* after = at.begin() + axis + indices.type.rank();
  if (node.integers[1] != 0) undecided();
  const int64_t place = element(indices, {at.begin() + axis, after}).whole.value();
  require(place >= 0 && place < source.type.extent(axis).value(), "out of range");
  return element(source, joined(joined(Axes(at.begin(), at.begin() + axis), {place}), {after, at.end()}));
}

Number reduced(const Op& node, const Known& source, const Axes& at) {
  std::optional<Number> total;
  for (int64_t index = 0; index < std::ssize(source.numbers); ++index) {
    Axes own = coordinates_of(index, source.type.shape);
    for (size_t axis = 0; axis < own.size(); ++axis)
      if (node.type->shape[axis] == 1) own[axis] = 0;
    if (own == at)
      total = total ? applied(node, source.type.dtype, *total, source.numbers[index]) : source.numbers[index];
  }
  if (!total) undecided();
  return *total;
}

Number moved(const Op& node, const std::vector<Known>& in, Axes at) {
  if (node.op == "transpose") {
    const Axes given = at;
    for (size_t axis = 0; axis < at.size(); ++axis) at[node.integers[axis].value()] = given[axis];
  } else if (node.op == "slice") {
    int64_t& position = at[node.integers[0].value()];
    position = node.integers[1].value() + (position * node.integers[2].value());
  } else if (node.op == "concat") {
    const int64_t axis = node.integers[0].value();
    for (const Known& part : in) {
      if (at[axis] < part.type.extent(axis).value()) return element(part, at);
      at[axis] -= part.type.extent(axis).value();
    }
  } else if (node.op != "broadcast") {
    undecided();
  }
  return element(in[0], at);
}

Number evaluated(const Op& node, const std::vector<Known>& in, int64_t index) {
  const std::string_view op = node.op;
  if (op == "iota") return {index};
  if (op == "constant" || op == "dense" || op == "size")
    return is_float(node.type->dtype) ? Number{0, node.reals[index]} : Number{node.integers[index]};
  if (in.empty()) undecided();
  if (op == "reshape") return in[0].numbers[index];
  if (op == "convert") return converted(in[0].numbers[index], in[0].type.dtype, node.type->dtype);
  if (op == "map" && in.size() == 3) return in[in[0].numbers[index].whole != 0 ? 1 : 2].numbers[index];
  if (op == "map") return applied(node, in[0].type.dtype, in[0].numbers[index], in.back().numbers[index]);
  const Axes at = coordinates_of(index, node.type->shape);
  if (op == "gather") return gathered(node, in[0], in[1], at);
  return op == "reduce" ? reduced(node, in[0], at) : moved(node, in, at);
}

} // namespace

std::optional<Numbers> Evaluator::evaluate(size_t id) const {
  const Node& node = graph_.nodes[id];
  const auto is_fixed = [](const Dim& extent) { return extent.is_static(); };
  if (node.result_count > 0 || !std::ranges::all_of(node.type->shape, is_fixed)) return std::nullopt;
  const int64_t count = element_count(node.type->shape).value();
  if (count == 0) return Numbers();
  if (count > max_evaluated_elements) return std::nullopt;
  std::vector<Known> operands;
  for (const int64_t operand : node.operands) {
    const std::optional<Numbers>& numbers = known_[operand];
    if (!numbers) return std::nullopt;
    operands.push_back({*graph_.nodes[operand].type, *numbers});
  }
  try {
    const Op op{node, graph_.facts[id]};
    Numbers numbers(count);
    for (int64_t i = 0; i < count; ++i) numbers[i] = rounded_to(node.type->dtype, evaluated(op, operands, i));
    return numbers;
  } catch (const ModelError&) {
    return std::nullopt;
  }
}

const Numbers* Evaluator::find(const Tensor& tensor) {
  while (std::ssize(known_) <= tensor.id()) known_.push_back(evaluate(known_.size()));
  const std::optional<Numbers>& numbers = known_[tensor.id()];
  return numbers ? &*numbers : nullptr;
}

} // namespace fh::onnx
