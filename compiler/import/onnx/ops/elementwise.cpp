// Ops that work on each element by itself. Their operands broadcast.
#include "compiler/import/onnx/call.h"

namespace fh::onnx {
namespace {

using std::numbers::pi;

/// `with_sign_of(x, x)` is the magnitude of `x`, but with a slope of 1 at 0, where `abs` has none.
Tensor with_sign_of(const Tensor& x, const Tensor& magnitude) { return where(x < 0, -magnitude, magnitude); }

/// Gives the angle of a point in the first quadrant. Each step of Newton's method triples the correct digits.
Tensor angle_of(const Tensor& y, const Tensor& x) {
  const Tensor is_steep = y > x;
  const Tensor slope = where(is_steep, x, y) / where(is_steep, y, x);
  Tensor angle = slope / (1 + (0.28 * square(slope)));
  for (int step = 0; step < 2; ++step)
    angle -= (sin(angle) - (slope * cos(angle))) / (cos(angle) + (slope * sin(angle)));
  return where(is_steep, (pi / 2) - angle, angle);
}

Tensor other_leg(const Tensor& x) { return sqrt((1 - x) * (1 + x)); }

Tensor arc_cosine(const Tensor& x) {
  const Tensor acute = angle_of(other_leg(x), with_sign_of(x, x));
  return where(x < 0, pi - acute, acute);
}

Tensor area_sine(const Tensor& x) {
  const Tensor a = with_sign_of(x, x);
  const Tensor small = log1p(a + (square(a) / (1 + sqrt(1 + square(a)))));
  return with_sign_of(x, where(a > 1e9, log(maximum(a, 1)) + std::numbers::ln2, small));
}

Tensor divide(const Call& c) {
  if (c.element() != Element::u64) return c[0] / c[1];
  // The DSL divides only signed integers. Half of the dividend has no sign bit, and twice its quotient is
  // short of the true one by 1 at most.
  const Tensor divisor = c.bits(1);
  const Tensor estimate = where(divisor < 0, 0, shift_right(c.bits(0), 1) / divisor * 2);
  const Tensor rest = c.bits(0) - (estimate * divisor);
  return estimate + convert(ordered(rest, Element::u64) >= c.key(1), i64);
}

Tensor modulo(const Call& c) {
  const bool truncates = c.flag("fmod");
  if (c.element() == Element::u64) return c.bits(0) - (divide(c) * c.bits(1));
  Tensor rest;
  if (is_real(c.element())) {
    const Tensor a = convert(c[0], f64);
    const Tensor b = convert(c[1], f64);
    const Tensor times = floor(abs(a / b));
    rest = convert(where(times == 0, a, a - with_sign_of(a, times * abs(b))), c[0].dtype());
  } else {
    rest = c[0] % c[1];
  }
  return truncates ? rest : where((rest != 0) & ((rest < 0) != (c[1] < 0)), rest + c[1], rest);
}

/// This is exponentiation by squaring. Beyond 63, only the powers of 0, 1 and -1 fit.
Tensor integer_power(const Tensor& base, const Tensor& exponent) {
  const Tensor bits = where((exponent < 0) | (exponent > 63), 62 + (exponent & 1), exponent);
  Tensor result = full_like(base, 1);
  Tensor factor = base;
  for (int bit = 0; bit < 6; ++bit, factor = square(factor))
    result = where((bits & (1 << bit)) != 0, result * factor, result);
  return where((exponent < 0) & (abs(base) != 1), 0, result);
}

Tensor power(const Call& c) {
  const Tensor exponent = convert(cast(c.value(1), Element::f64).tensor, f64);
  if (is_real(c.element())) {
    const Tensor typed = convert(exponent, c[0].dtype());
    // The passes know small powers only as constants.
    const Numbers* known = c.find(typed);
    return known != nullptr && typed.rank() == 0 ? pow(c[0], known->front().real) : pow(c[0], typed);
  }
  if (!is_real(c.element(1))) return integer_power(c[0], convert(c.bits(1), i64));
  const Tensor whole = convert(integer_power(c[0], convert(exponent, i64)), f64);
  return where(exponent == floor(exponent), whole, pow(convert(c[0], f64), exponent));
}

Tensor extreme(const Call& c, Tensor (*of_two)(Argument, Argument)) {
  Tensor result = c.key(0);
  for (int64_t input = 1; input < c.input_count(); ++input) result = of_two(result, c.key(input));
  return ordered(result, c.element());
}

Tensor total(const Call& c) {
  Tensor result = c[0];
  for (int64_t input = 1; input < c.input_count(); ++input) result += c[input];
  return result;
}

Tensor clip(const Call& c) {
  if (c.opset() < 11) return clamp(c[0], c.real("min", -infinity), c.real("max", infinity));
  if (c.has(1) && c.has(2)) return ordered(clamp(c.key(0), c.key(1), c.key(2)), c.element());
  const Tensor raised = c.has(1) ? maximum(c.key(0), c.key(1)) : c.key(0);
  return ordered(c.has(2) ? minimum(raised, c.key(2)) : raised, c.element());
}

Tensor exponential_unit(const Tensor& x, double alpha) { return where(x > 0, x, alpha * elu(x)); }

Tensor shrink(const Call& c) {
  const Tensor x = convert(c[0], is_real(c.element()) ? c[0].dtype() : f64);
  const double bias = c.real("bias", 0);
  const double threshold = c.real("lambd", 0.5);
  return where(x < -threshold, x + bias, where(x > threshold, x - bias, 0));
}

Tensor is_infinite(const Call& c) {
  const Tensor never = full_like(is_nan(c[0]), 0);
  return (c.flag("detect_positive", true) ? c[0] == infinity : never) |
         (c.flag("detect_negative", true) ? c[0] == -infinity : never);
}

Element named_type(const Call& c) {
  const Element to = c.element_attribute("to").value_or(Element::undefined);
  require(to != Element::undefined, "it lacks the attribute 'to'");
  return to;
}

Value cast_to(const Call& c, Element to) {
  // These two apply only to 8-bit floats.
  c.ignore({"saturate", "round_mode"});
  return cast(c.value(0), to);
}

Value cast_bits(const Call& c) {
  const Element to = named_type(c);
  require(!is_real(c.element()) && !is_real(to) && element_bytes(to) == element_bytes(c.element()),
          "it is supported only between integers of one width");
  return {c.bits(0), to};
}

Definitions arithmetic() {
  return {
      {"Abs", [](const Call& c) { return abs(c[0]); }},
      {"Add", [](const Call& c) { return c.bits(0) + c.bits(1); }},
      {"BitCast", cast_bits},
      {"Cast", [](const Call& c) { return cast_to(c, named_type(c)); }},
      {"CastLike", [](const Call& c) { return cast_to(c, c.element(1)); }},
      {"Ceil", [](const Call& c) { return -floor(-c[0]); }},
      {"Clip", clip},
      {"Div", divide},
      {"Floor", [](const Call& c) { return floor(c[0]); }},
      {"Max", [](const Call& c) { return extreme(c, maximum); }},
      {"Mean", [](const Call& c) { return total(c) / c.input_count(); }},
      {"Min", [](const Call& c) { return extreme(c, minimum); }},
      {"Mod", modulo},
      {"Mul", [](const Call& c) { return c.bits(0) * c.bits(1); }},
      {"Neg", [](const Call& c) { return -c[0]; }},
      {"Pow", power},
      {"Reciprocal", [](const Call& c) { return 1 / c[0]; }},
      {"Round", [](const Call& c) { return round(c[0]); }},
      {"Sign", [](const Call& c) { return where(c[0] > 0, 1, where(c[0] < 0, -1, c[0])); }},
      {"Sqrt", [](const Call& c) { return sqrt(c[0]); }},
      {"Sub", [](const Call& c) { return c.bits(0) - c.bits(1); }},
      {"Sum", total},
  };
}

Definitions transcendental() {
  return {
      {"Acos", [](const Call& c) { return arc_cosine(c[0]); }},
      {"Acosh", [](const Call& c) { return log1p(c[0] - 1 + (sqrt(c[0] - 1) * sqrt(c[0] + 1))); }},
      {"Asin",
       [](const Call& c) { return with_sign_of(c[0], angle_of(with_sign_of(c[0], c[0]), other_leg(c[0]))); }},
      {"Asinh", [](const Call& c) { return area_sine(c[0]); }},
      {"Atan",
       [](const Call& c) {
         return with_sign_of(c[0], angle_of(with_sign_of(c[0], c[0]), full_like(c[0], 1)));
       }},
      {"Atanh", [](const Call& c) { return 0.5 * (log1p(c[0]) - log1p(-c[0])); }},
      {"Cos", [](const Call& c) { return cos(c[0]); }},
      {"Cosh", [](const Call& c) { return 0.5 * (exp(c[0]) + exp(-c[0])); }},
      {"Erf", [](const Call& c) { return erf(c[0]); }},
      {"Exp", [](const Call& c) { return exp(c[0]); }},
      {"Log", [](const Call& c) { return log(c[0]); }},
      {"Sin", [](const Call& c) { return sin(c[0]); }},
      {"Sinh", [](const Call& c) { return 0.5 * (expm1(c[0]) - expm1(-c[0])); }},
      {"Tan", [](const Call& c) { return sin(c[0]) / cos(c[0]); }},
      {"Tanh", [](const Call& c) { return tanh(c[0]); }},
  };
}

Definitions activations() {
  return {
      {"Celu", [](const Call& c) { return c.real("alpha", 1) * elu(c[0] / c.real("alpha", 1)); }},
      {"Elu", [](const Call& c) { return exponential_unit(c[0], c.real("alpha", 1)); }},
      {"Gelu",
       [](const Call& c) {
         return c.choice("approximate", {"none", "tanh"}) == "tanh" ? gelu_tanh(c[0]) : gelu(c[0]);
       }},
      {"HardSigmoid",
       [](const Call& c) { return clamp((c.real("alpha", 0.2) * c[0]) + c.real("beta", 0.5), 0, 1); }},
      {"HardSwish", [](const Call& c) { return c[0] * clamp((c[0] * (1.0 / 6)) + 0.5, 0, 1); }},
      {"LeakyRelu", [](const Call& c) { return where(c[0] < 0, c.real("alpha", 0.01) * c[0], c[0]); }},
      {"Mish", [](const Call& c) { return c[0] * tanh(softplus(c[0])); }},
      {"PRelu", [](const Call& c) { return where(c[0] < 0, c[1] * c[0], c[0]); }},
      {"Relu", [](const Call& c) { return relu(c[0]); }},
      {"Selu",
       [](const Call& c) {
         return c.real("gamma", 1.05070102214813232) *
                exponential_unit(c[0], c.real("alpha", 1.67326319217681885));
       }},
      {"Shrink", shrink},
      {"Sigmoid", [](const Call& c) { return sigmoid(c[0]); }},
      {"Softplus", [](const Call& c) { return softplus(c[0]); }},
      {"Softsign", [](const Call& c) { return c[0] / (1 + abs(c[0])); }},
      {"Swish", [](const Call& c) { return c[0] * sigmoid(c.real("alpha", 1) * c[0]); }},
      {"ThresholdedRelu", [](const Call& c) { return where(c[0] > c.real("alpha", 1), c[0], 0); }},
  };
}

Tensor shift(const Call& c) {
  const bool is_left = c.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return is_left ? shift_left(c.bits(0), c.bits(1)) : shift_right(c.bits(0), c.bits(1));
}

Definitions logic() {
  return {
      {"And", [](const Call& c) { return c[0] & c[1]; }},
      {"BitShift", shift},
      {"BitwiseAnd", [](const Call& c) { return c.bits(0) & c.bits(1); }},
      {"BitwiseNot", [](const Call& c) { return ~c.bits(0); }},
      {"BitwiseOr", [](const Call& c) { return c.bits(0) | c.bits(1); }},
      {"BitwiseXor", [](const Call& c) { return c.bits(0) ^ c.bits(1); }},
      {"Equal", [](const Call& c) { return c.bits(0) == c.bits(1); }},
      {"Greater", [](const Call& c) { return c.key(0) > c.key(1); }},
      {"GreaterOrEqual", [](const Call& c) { return c.key(0) >= c.key(1); }},
      {"IsInf", is_infinite},
      {"IsNaN", [](const Call& c) { return is_nan(c[0]); }},
      {"Less", [](const Call& c) { return c.key(0) < c.key(1); }},
      {"LessOrEqual", [](const Call& c) { return c.key(0) <= c.key(1); }},
      {"Not", [](const Call& c) { return !c[0]; }},
      {"Or", [](const Call& c) { return c[0] | c[1]; }},
      {"Where", [](const Call& c) { return Value(where(c[0], c.bits(1), c.bits(2)), c.element(1)); }},
      {"Xor", [](const Call& c) { return c[0] ^ c[1]; }},
  };
}

} // namespace

Definitions elementwise_ops() {
  Definitions all;
  for (const auto part : {arithmetic, transcendental, activations, logic}) all.merge(part());
  for (auto& [op, definition] : all) definition.is_elementwise = true;
  return all;
}

} // namespace fh::onnx
