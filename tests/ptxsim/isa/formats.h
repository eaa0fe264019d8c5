// Floating-point formats, and the modifiers that go with them. A modifier is a step of its own before or
// after the operation, and 16-bit formats are computed in f32, so each operation exists for two types only.
#pragma once

#include "tests/ptxsim/isa/isa.h"

#include <cmath>
#include <limits>

namespace ptxsim {

enum class Rounding : uint8_t { nearest, to_zero, down, up };

inline float from_f16(uint16_t bits) { return std::bit_cast<_Float16>(bits); }
inline float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
inline uint16_t to_f16(float x) {
  return std::isnan(x) ? 0x7fff : std::bit_cast<uint16_t>(static_cast<_Float16>(x));
}
inline uint16_t to_bf16(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  return std::isnan(x) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/// Truncates, and sets the last bit if anything was lost. Rounding the result to a narrower format then
/// gives the same as rounding `x` to it directly.
inline float round_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  const bool overshot = std::fabs(nearest) > std::fabs(x), inexact = nearest != x;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - overshot) | inexact);
}

template <class T>
T flush_subnormal(T x) {
  return std::fabs(x) < std::numeric_limits<T>::min() ? std::copysign(T{0}, x) : x;
}

Rounding rounding_of(const Instruction& in);
/// Applies an operation while the host rounds in that direction.
Value apply_rounded(Builder& build, const Operation& operation, const Values& inputs, Rounding rounding);

/// Applies `.ftz`, if the instruction has it.
Value flush(Instruction& in, Value value, Type type);
/// Applies `.sat` and `.relu`, if the instruction has them, to an f32 or an f64.
Value clamp_result(Instruction& in, Value value);

/// Gives element 0 or 1 of a register of halves, as an f32.
Value widen(Builder& build, Value halves, Type type, unsigned element);
/// Packs one or two f32 values into a register of halves, the first in the low bits.
Value narrow(Builder& build, const Values& elements, Type type, Rounding rounding);

} // namespace ptxsim
