#include "compiler/reference/scalar.h"

#include "compiler/reference/primitives.h"

#include <cmath>

namespace fhc::reference {
namespace {

using fh::DType;
using fh::Function;

template <typename T>
bool compare(Function function, T a, T b) {
  switch (function) {
  case Function::eq: return a == b;
  case Function::ne: return a != b;
  case Function::lt: return a < b;
  default: return a <= b;
  }
}

double of_reals(Function function, double a, double b) {
  switch (function) {
  case Function::neg: return -a;
  case Function::abs: return std::abs(a);
  case Function::floor: return std::floor(a);
  case Function::round: return std::rint(a);
  case Function::sqrt: return std::sqrt(a);
  case Function::exp: return std::exp(a);
  case Function::expm1: return std::expm1(a);
  case Function::log: return std::log(a);
  case Function::log1p: return std::log1p(a);
  case Function::tanh: return std::tanh(a);
  case Function::sigmoid: return 1 / (1 + std::exp(-a));
  case Function::erf: return std::erf(a);
  case Function::sin: return std::sin(a);
  case Function::cos: return std::cos(a);
  case Function::add: return a + b;
  case Function::sub: return a - b;
  case Function::mul: return a * b;
  case Function::div: return a / b;
  case Function::pow: return std::pow(a, b);
  case Function::max: return std::isnan(a) || a > b ? a : b;
  case Function::min: return std::isnan(a) || a < b ? a : b;
  default: throw std::logic_error("not a function of floats");
  }
}

/// Gives the low bits of the result. Unsigned arithmetic wraps where signed arithmetic would be undefined.
uint64_t of_integers(Function function, int64_t width, int64_t a, int64_t b) {
  const auto left = static_cast<uint64_t>(a);
  const auto right = static_cast<uint64_t>(b);
  const bool shifts_all_out = b < 0 || b >= width;
  switch (function) {
  case Function::neg: return -left;
  case Function::abs: return a < 0 ? -left : left;
  case Function::add: return left + right;
  case Function::sub: return left - right;
  case Function::mul: return left * right;
  case Function::div: return b == 0 || b == -1 ? left * right : a / b;
  case Function::rem: return b == 0 || b == -1 ? 0 : a % b;
  case Function::max: return std::max(a, b);
  case Function::min: return std::min(a, b);
  case Function::bit_and: return left & right;
  case Function::bit_or: return left | right;
  case Function::bit_xor: return left ^ right;
  case Function::shl: return shifts_all_out ? 0 : left << b;
  case Function::shr: return shifts_all_out ? 0 : (left & (UINT64_MAX >> (64 - width))) >> b;
  default: throw std::logic_error("not a function of integers");
  }
}

} // namespace

Number apply(Function function, DType dtype, Number a, Number b) {
  if (is_comparison(function))
    return {.integer = is_float(dtype) ? compare(function, a.real, b.real)
                                       : compare(function, a.integer, b.integer)};
  if (!is_float(dtype))
    return {.integer = wrapped(of_integers(function, 8 * byte_width(dtype), a.integer, b.integer), dtype)};
  const double result = of_reals(function, a.real, b.real);
  return {.real = dtype == widened(dtype) ? result : rounded(result, dtype)};
}

Number convert(Number x, DType from, DType to) {
  const long double exact = is_float(from) ? x.real : static_cast<long double>(x.integer);
  if (is_float(to)) return {.real = rounded(exact, to)};
  if (to == fh::boolean) return {.integer = exact != 0};
  if (!is_float(from)) return {.integer = wrapped(x.integer, to)};
  if (std::isnan(exact)) return {.integer = 0};
  return {.integer =
              static_cast<int64_t>(std::clamp<long double>(exact, lowest(to).integer, highest(to).integer))};
}

void map(Array& out, Operands in, Function function) {
  for (int64_t i = 0; i < out.size(); ++i) {
    const Number first = in.front()->elements[i];
    out.elements[i] = function == Function::select
                          ? in[first.integer != 0 ? 1 : 2]->elements[i]
                          : apply(function, in[0]->dtype, first, in.back()->elements[i]);
  }
}

void convert(Array& out, const Array& in) {
  for (int64_t i = 0; i < out.size(); ++i) out.elements[i] = convert(in.elements[i], in.dtype, out.dtype);
}

Number lowest(DType dtype) {
  if (is_float(dtype)) return {.real = -HUGE_VAL};
  return {.integer = -highest(dtype).integer - 1};
}

Number highest(DType dtype) {
  if (is_float(dtype)) return {.real = HUGE_VAL};
  return {.integer = INT64_MAX >> (64 - (8 * byte_width(dtype)))};
}

} // namespace fhc::reference
