// Exponentials, logarithms and the functions that are made of them, by range reduction and a polynomial. For
// example, exp(x) = 2^n exp(r) with x = n ln 2 + r, where n goes into the exponent's bits and r is small.
#include "codegen/common/maths.h"

#include "codegen/common/maths_coefficients.h"
#include "codegen/common/maths_parts.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

#include <numbers>

namespace fhc::maths {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// A number with more digits than one float holds.
template <typename Part>
struct Sum {
  Part high;
  Part low;
};

/// The high part is short enough for its product with any exponent to be exact.
Sum<double> ln2_for(const Val& x) {
  // NOLINTBEGIN(modernize-use-std-numbers)
  if (is_f64(x)) return {0x1.62e42feep-1, 0x1.a39ef35793c76p-33};
  return {0x1.62e4p-1, std::numbers::ln2 - 0x1.62e4p-1};
  // NOLINTEND(modernize-use-std-numbers)
}

double least_normal(const Val& x) { return is_f64(x) ? 0x1p-1022 : 0x1p-126; }

// Unlike `max` and `min` these are one instruction on x86, and they too keep a NaN.
Val at_least(const Val& x, double low) { return select(x < low, low, x); }
Val at_most(const Val& x, double high) { return select(x > high, high, x); }

Val with_sign_of(const Val& sign, const Val& magnitude) {
  return sign.builder().emit<mlir::LLVM::CopySignOp>(magnitude.value(), sign.value());
}

/// Finishes a function that is x to first order. It keeps the sign of zero, and small numbers clear of
/// underflow.
Val unless_tiny(const Val& x, const Val& result) {
  return select(abs(x) < (is_f64(x) ? 0x1p-54 : 0x1p-25), x, result);
}

/// exp(x) = 2^n exp(rest), where |rest| <= ln 2 / 2.
struct SplitExponent {
  Val counter; ///< a float whose low bits are the biased exponent of 2^(n - 1)
  Val rest;

  /// Gives 2^(n - 1), because 2^128 is no f32 though 2^128 exp(rest) may be one. The price is that results
  /// from 2^-125.5 down become zero.
  Val half_scale() const { return bitcast(rest.element(), bits_of(counter) << fraction_bits(rest)); }
};

SplitExponent split_exponent(Val x, double low, double high) {
  const double rounder = is_f64(x) ? 0x1.8p52 + 1022 : 0x1.8p23 + 126;
  const Sum<double> ln2 = ln2_for(x);
  x = at_most(at_least(x, low), high);
  const Val counter = mul_add(x, std::numbers::log2e, rounder);
  const Val n = counter - rounder;
  return {counter, mul_add(n, -ln2.low, mul_add(n, -ln2.high, x))};
}

/// Clamps x to the range in which `half_scale` holds.
SplitExponent split_exponent(const Val& x) {
  return is_f64(x) ? split_exponent(x, -708.6, 709.9) : split_exponent(x, -87.5, 88.9);
}

Val expm1_near_zero(const Val& x) {
  return mul_add(x * x, polynomial(x, coefficients::expm1, coefficients::expm1_f64), x);
}

/// exp(x + correction) in f64, down to the least normal number, for a correction below 0.002.
Val corrected_exp(const Val& x, const Operand& correction) {
  const auto [counter, rest] = split_exponent(x, -750, 750);
  // 2^n is applied as two factors, whose biased exponents add up to this in the low bits.
  const Val both = bits_of(counter) + 1024;
  const Val first = shift_right_unsigned(both, 1);
  const auto factor = [&](const Val& biased) { return bitcast(x.element(), biased << fraction_bits(x)); };
  return (expm1_near_zero(rest + correction) + 1.0) * factor(first) * factor(both - first);
}

/// x = 2^n (1 + rest), where 1 + rest lies between the roots of 1/2 and 2.
struct SplitLogarithm {
  Val n;
  Val rest;
};

SplitLogarithm split_logarithm(const Val& x) {
  const int64_t root_of_half = is_f64(x) ? 0x3fe6a09e667f3bcd : 0x3f3504f3;
  const Val exponent = (bits_of(x) - root_of_half) >> fraction_bits(x);
  const Val rest = bitcast(x.element(), bits_of(x) - (exponent << fraction_bits(x))) - 1.0;
  // Few processors convert vectors of i64.
  const Val narrow = cast_to<arith::TruncIOp>(x.builder().ops.getI32Type(), exponent);
  return {cast_to<arith::SIToFPOp>(x.element(), narrow), rest};
}

/// The logarithm of x, given what it is if x is positive, normal and finite.
Val with_ends_of_log(const Val& x, const Val& ordinary) {
  const Val of_small = select(x <= -least_normal(x), not_a_number, x.builder().constant(x.type(), -infinity));
  return select(x < least_normal(x), of_small, select(x < infinity, ordinary, x));
}

/// 2 atanh(s) / s - 2. With s = rest / (2 + rest), 2 atanh(s) is log(1 + rest).
Val atanh_excess(const Val& s) {
  const Val square = s * s;
  return square * polynomial<double>(square, coefficients::atanh_f64);
}

/// log(x) + correction, for a correction that is small beside the result.
Val corrected_log(const Val& x, const Operand& correction) {
  const Sum<double> ln2 = ln2_for(x);
  const auto [n, rest] = split_logarithm(x);
  Val small = mul_add(n, ln2.low, correction);
  if (is_f64(x)) {
    const Val s = rest / (rest + 2.0);
    small = mul_add(s, atanh_excess(s) - rest, small); // since 2 s = rest - s rest
  } else {
    small = mul_add(rest * rest, polynomial<float>(rest, coefficients::log1p), small);
  }
  return with_ends_of_log(x, mul_add(n, ln2.high, rest + small));
}

/// The first 21 bits of an f64. Two such numbers have an exact product, fused or not.
Val leading_part(const Val& x) { return bitcast(x.element(), bits_of(x) & -(int64_t{1} << 32)); }

/// log(x) in f64 to about 58 bits. The high part is a `leading_part`.
Sum<Val> precise_log(const Val& x) {
  const Sum<double> ln2 = ln2_for(x);
  const auto [n, rest] = split_logarithm(x);
  const Val divisor = rest + 2.0;
  const Val divisor_high = leading_part(divisor);
  const Val divisor_low = rest - (divisor_high - 2.0);
  const Val s_high = leading_part(rest / divisor);
  const Val s_low = mul_add(-s_high, divisor_low, mul_add(-s_high, divisor_high, rest)) / divisor;
  const Val s = s_high + s_low;

  const Val large = n * ln2.high;
  const Val middle = s_high * 2.0;
  const Val small = mul_add(s, atanh_excess(s), mul_add(n, ln2.low, s_low * 2.0));
  const Val high = leading_part(large + middle + small);
  return {with_ends_of_log(x, high), small - (high - large - middle)};
}

/// x^y in f64 for x >= 0. The exponential multiplies the relative error of y log(x) by up to 710.
Val precise_power(const Val& x, const Val& y) {
  const Sum<Val> logarithm = precise_log(x);
  const Val y_high = leading_part(y);
  const Val high = y_high * logarithm.high;
  const Val low = mul_add(y - y_high, logarithm.high, y * logarithm.low);
  return corrected_exp(high, select(abs(high) > 750.0, 0.0, low));
}

/// The argument is an f64 that is not negative.
Val is_whole(const Val& x) { return (x >= 0x1p52) | eq(x + 0x1p52 - 0x1p52, x); }

} // namespace

Val exp(Val x) {
  if (is_f64(x)) return corrected_exp(x, -0.0);
  const SplitExponent split = split_exponent(x);
  return split.half_scale() * mul_add(split.rest, polynomial<float>(split.rest, coefficients::exp), 2.0);
}

Val expm1(Val x) {
  const SplitExponent split = split_exponent(x);
  const Val half_scale = split.half_scale();
  return unless_tiny(x, mul_add(half_scale, expm1_near_zero(split.rest), half_scale - 0.5) * 2.0);
}

Val log(Val x) { return corrected_log(x, -0.0); }

Val log1p(Val x) {
  const Val sum = x + 1.0;
  const Val lost = x - (sum - 1.0);
  return unless_tiny(x, corrected_log(sum, lost / sum));
}

Val tanh(Val x) {
  const Val grown = expm1(at_most(abs(x), is_f64(x) ? 20.0 : 10.0) * 2.0);
  return with_sign_of(x, grown / (grown + 2.0));
}

Val sigmoid(Val x) { return 1.0 / (exp(-x) + 1.0); }

Val erf(Val x) {
  const Val beyond = at_most(abs(x), is_f64(x) ? 6.0 : 4.0) - 1.0;
  const Val tail = 1.0 - exp(polynomial(beyond, coefficients::erf_tail, coefficients::erf_tail_f64));
  const Val excess = polynomial(x * x, coefficients::erf, coefficients::erf_f64);
  // Near the least normal number, the smaller term of the sum would be flushed to zero.
  const Val middle = select(abs(x) < 0x1p-100, x * (2 * std::numbers::inv_sqrtpi), mul_add(x, excess, x));
  return select(abs(x) < 1.0, middle, with_sign_of(x, tail));
}

Val pow(Val base, Val exponent) {
  const Val x = widened(base);
  // No greater exponent changes a result. This one is even, and its product with log(1) is zero.
  const Val y = at_most(at_least(widened(exponent), -0x1p70), 0x1p70);
  const Val magnitude = is_f64(base) ? precise_power(abs(x), y) : exp(y * log(abs(x)));

  const Val whole = is_whole(abs(y));
  const Val odd = whole & ~is_whole(abs(y) * 0.5);
  const Val undefined = ((x <= -least_normal(x)) & (x > -infinity) & ~whole) | ne(y, y);
  const Val result = select(undefined, not_a_number, select(odd, with_sign_of(x, magnitude), magnitude));
  return cast_to<arith::TruncFOp>(base.element(),
                                  select(eq(x, 1.0) | (abs(y) < least_normal(y)), 1.0, result));
}

} // namespace fhc::maths
