// Sine and cosine, by range reduction to [-pi / 4, pi / 4] and a polynomial, in f64 for both types. Angles up
// to 2^24 are reduced by Cody and Waite's method, and greater ones by Payne and Hanek's.
#include "codegen/common/maths.h"
#include "codegen/common/maths_coefficients.h"
#include "codegen/common/maths_parts.h"

#include <numbers>

namespace fhc::maths {
namespace {

/// Up to here a count of quarter turns has 24 bits, so its products with the short parts of pi / 2 are exact.
constexpr double greatest_ordinary = 0x1p24;

/// An angle as quarters * pi / 2 + rest, where |rest| <= pi / 4. Only the last two bits of `quarters` count.
struct Angle {
  Val quarters;
  Val rest;
};

Angle reduce_ordinary(const Val& x) {
  using coefficients::half_pi;
  constexpr double rounder = 0x1.8p52;
  Val rest = abs(widened(x));
  const Val rounded = mul_add(rest, 2 * std::numbers::inv_pi, rounder);
  const Val quarters = rounded - rounder;
  static constexpr double for_f32[] = {half_pi[0], half_pi[1] + half_pi[2]};
  for (const double part : is_f64(x) ? ArrayRef(half_pi) : ArrayRef(for_f32))
    rest = mul_add(quarters, -part, rest);
  return {bits_of(rounded), rest};
}

Val word_at(const Val& place, ArrayRef<uint64_t> words) {
  Val found = place.builder().constant(place.type(), words.front());
  for (size_t i = 1; i < words.size(); ++i) found = select(eq(place, i), words[i], found);
  return found;
}

/// factor * word + carry as its low word and the next carry, in steps whose products fit 64 bits.
Vals multiply_word(const Val& factor, const Val& word, const Val& carry, int step) {
  Builder& builder = factor.builder();
  // Digits of the word leave at the bottom as those of the product enter at the top.
  return builder.loop(builder.i64(0), builder.i64(64), step, {word, carry}, [&](Val, const Vals& old) {
    const Val sum = (factor * (old[0] & ((int64_t{1} << step) - 1))) + old[1];
    return Vals{shift_right_unsigned(old[0], step) | (sum << (64 - step)), shift_right_unsigned(sum, step)};
  });
}

/// The fraction of |x| / (2 pi) as two words, the high one first, by Payne and Hanek's method: x is an
/// integer times 2^e, so the first e bits of 1 / (2 pi) make only whole turns, and a few words after them
/// suffice.
Vals fraction_of_turn(const Val& x) {
  Builder& builder = x.builder();
  const Val bits = bits_of(abs(widened(x)));
  constexpr int64_t leading_one = int64_t{1} << 52;
  const Val integer = shift_right_unsigned((bits & (leading_one - 1)) | leading_one, 52 - fraction_bits(x));
  const Val skipped = shift_right_unsigned(bits, 52) + (64 - 1023 - fraction_bits(x));
  const Val shift = skipped & 63;

  const int64_t words = is_f64(x) ? 4 : 3;
  const Val last = shift_right_unsigned(skipped, 6) + (words - 1);
  const ArrayRef<uint64_t> table = ArrayRef(coefficients::turns_per_radian).take_front(is_f64(x) ? 20 : 5);
  const Val zero = builder.constant(bits.type(), 0);
  return builder.loop(builder.i64(0), builder.i64(words), 1, Vals(4, zero), [&](Val i, const Vals& old) {
    const auto [high, carry, lower_word] = std::tie(old[0], old[2], old[3]);
    const Val word = word_at(last - i, table);
    const Val aligned =
        (word << shift) | shift_right_unsigned(shift_right_unsigned(lower_word, 1), 63 - shift);
    const Vals product = multiply_word(integer, aligned, carry, is_f64(x) ? 8 : 32);
    return Vals{product[0], high, product[1], word};
  });
}

Angle reduce_huge(const Val& x) {
  const Vals fraction = fraction_of_turn(x);
  // The low word is read as signed, so that the two cannot cancel.
  const Val high = fraction[0] + shift_right_unsigned(fraction[1], 63);
  const Val quarters = shift_right_unsigned(high + (int64_t{1} << 61), 62);
  const auto real = [&](const Val& word) {
    return cast_to<arith::SIToFPOp>(x.builder().ops.getF64Type(), word);
  };
  const Val rest = mul_add(real(fraction[1]), 0x1p-64, real(high - (quarters << 62)));
  return {quarters, rest * (0x1p-63 * std::numbers::pi)};
}

/// Works on |x|, and leaves the sign to the caller.
Angle reduce(const Val& x) {
  const Angle ordinary = reduce_ordinary(x);
  const Val is_huge = abs(x) > greatest_ordinary;
  const Vals angle = x.builder().branch(
      any_lane(is_huge),
      [&] {
        // The other lanes keep their result, so none depends on its neighbours. That of an infinity is NaN.
        const Val wanted = is_huge & (abs(x) < infinity);
        const Angle huge = reduce_huge(x);
        return Vals{select(wanted, huge.quarters, ordinary.quarters),
                    select(wanted, huge.rest, ordinary.rest)};
      },
      [&] { return Vals{ordinary.quarters, ordinary.rest}; });
  return {angle[0], angle[1]};
}

/// Gives the sine, rounded to the type of `like`.
Val sine_of(const Angle& angle, const Val& like) {
  const Val square = angle.rest * angle.rest;
  const auto series = [&](ArrayRef<double> for_f32, ArrayRef<double> for_f64) {
    return polynomial(square, is_f64(like) ? for_f64 : for_f32);
  };
  const Val sine = mul_add(angle.rest * square, series(coefficients::sin, coefficients::sin_f64), angle.rest);
  const Val cosine = mul_add(square, series(coefficients::cos, coefficients::cos_f64), 1.0);
  const Val value = select(eq(angle.quarters & 1, 0), sine, cosine);
  const Val sign = (angle.quarters & 2) << 62;
  return cast_to<arith::TruncFOp>(like.element(), bitcast(value.element(), bits_of(value) ^ sign));
}

} // namespace

Val sin(Val x) {
  const auto [quarters, rest] = reduce(x);
  // Half a turn more gives a negative x its sign, even a zero.
  return sine_of({quarters + (shift_right_unsigned(bits_of(widened(x)), 63) << 1), rest}, x);
}

Val cos(Val x) {
  const auto [quarters, rest] = reduce(x);
  return sine_of({quarters + 1, rest}, x);
}

} // namespace fhc::maths
