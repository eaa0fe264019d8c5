// Element-wise functions, conversions, and what is computed from positions.
#include "tests/random/moves.h"

namespace fh::test {
namespace {

Tensor as_number(const Tensor& x) { return x.dtype() == boolean ? convert(x, i32) : x; }

Tensor unary(Draft& draft, Tensor x) {
  using enum Function;
  const Function function =
      draft.one_of({neg, abs, tanh, sigmoid, erf, sin, cos, exp, expm1, sqrt, log, log1p, floor, round});
  x = info(function).domain == Domain::floats ? draft.as_float(x) : as_number(x);
  if (function == exp || function == expm1) x = minimum(x, 1.5);
  if (function == sqrt || function == log || function == log1p) x = fh::abs(x) + 0.25;
  if (function == floor || function == round) x = x * 3;
  return detail::map(function, x);
}

Tensor activation(Draft& draft, Tensor x) {
  if (draft.one_in(7)) return clamp(draft.as_float(x), draft.one_of({0.0, -0.5}), 0.75);
  return draft.one_of({relu, silu, gelu, gelu_tanh, softplus, elu})(draft.as_float(x));
}

Tensor binary(Draft& draft, Tensor x) {
  using enum Function;
  x = as_number(x);
  Tensor y = draft.operand(x.type());
  if (draft.one_in(2)) std::swap(x, y);
  const Function function = draft.one_of({add, add, add, mul, mul, sub, max, min, div, pow});
  if (!is_float(x.dtype())) return detail::map(function == pow ? rem : function, {x, y});
  if (function == div) y = fh::abs(y) + 0.5;
  if (function == pow) return fh::pow(fh::sigmoid(x) + 0.5, fh::tanh(y));
  return detail::map(function, {x, y});
}

Tensor bitwise(Draft& draft, Tensor x) {
  using enum Function;
  if (is_float(x.dtype())) x = Draft::as(x, draft.one_of({i32, i8, i64, boolean}));
  const Tensor y = draft.operand(x.type());
  const Function function = draft.one_of({bit_and, bit_or, bit_xor, shl, shr});
  if (function != shl && function != shr) return detail::map(function, {x, y});
  return x.dtype() == boolean ? ~x : detail::map(function, {x, y % ((8 * byte_width(x.dtype())) + 3)});
}

Tensor comparison(Draft& draft, Tensor x) {
  using enum Function;
  const Function function = draft.one_of({lt, le, eq, ne});
  if (info(function).domain != Domain::any) x = as_number(x);
  return detail::map(function, {x, draft.operand(x.type())});
}

Tensor selection(Draft& draft, Tensor x) {
  const Tensor condition = draft.operand({boolean, x.shape()});
  return where(condition, x, draft.operand(x.type()));
}

Tensor spoiled_by_nan(Draft& draft, Tensor x) {
  require(!draft.forbids_nan, "an op would spread it");
  draft.has_nan = true;
  x = draft.as_float(x);
  return where(draft.input({i32, x.shape()}) == 0, not_a_number, x);
}

Tensor conversion(Draft& draft, Tensor x) {
  const DType dtype = draft.one_in(2) ? draft.any_dtype() : draft.float_dtype();
  const bool stays_small = is_float(x.dtype()) || !is_float(dtype) || x.dtype() == i8;
  return stays_small && draft.one_in(2) ? convert(x, dtype) : Draft::as(x, dtype);
}

Tensor positional(Draft& draft, Tensor x) {
  x = draft.with_rank(as_number(x), 1);
  const int64_t axis = draft.axis_of(x);
  const Tensor place = positions(x, axis);
  switch (draft.below(3)) {
  case 0: return x + Draft::as(place, x.dtype());
  case 1: return where(place <= positions(x, draft.axis_of(x)), x, 0);
  default: return where(place * 2 < draft.net.model.scalar(x.extent(axis)), x, -x);
  }
}

Tensor noisy(Draft& draft, Tensor x) {
  const Tensor key = draft.operand({i64, {}});
  const Tensor numbers = draft.one_of({random_bits, random_uniform, random_normal})(key, x.shape());
  x = as_number(x);
  return x + Draft::as(numbers, x.dtype());
}

Tensor fresh(Draft& draft, Tensor /*unused*/) {
  const DType dtype = draft.one_in(2) ? draft.any_dtype() : draft.usual_float;
  return draft.input({dtype, draft.shape(draft.below(5))});
}

} // namespace

KindsOfMove element_moves() {
  return {{6, unary},      {2, activation}, {10, binary}, {2, bitwise}, {2, comparison},    {2, selection},
          {4, conversion}, {2, positional}, {1, noisy},   {1, fresh},   {1, spoiled_by_nan}};
}

} // namespace fh::test
