// The bits of 16-bit floats.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace fh::io {

/// Drops the low bits, rounding to nearest and ties to even.
inline uint32_t round_off(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

inline uint16_t to_bf16(double value) {
  // Rounding a NaN whose payload is all ones would carry into the sign, and give a zero.
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  return std::isnan(value) ? bits >> 16 | 0x40 : round_off(bits, 16);
}

inline uint16_t to_f16(double value) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  const float magnitude = std::abs(static_cast<float>(value));
  if (std::isnan(magnitude)) return 0x7E00;
  constexpr uint32_t infinity = 0x7C00;
  constexpr uint32_t bias_difference = (127 - 15) << 23;
  const uint32_t normal =
      std::min(round_off(std::bit_cast<uint32_t>(magnitude) - bias_difference, 13), infinity);
  // Floats just above one half are spaced as f16's denormals are, so the addition does the rounding.
  const uint32_t denormal = std::bit_cast<uint32_t>(magnitude + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  return (bits >> 16 & 0x8000) | (magnitude < 0x1p-14F ? denormal : normal);
}

inline float from_bf16(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

inline float from_f16(uint32_t bits) {
  const uint32_t exponent = bits >> 10 & 0x1F, fraction = bits & 0x3FF;
  const uint32_t wide_exponent = exponent == 0x1F ? 0xFF : exponent + (127 - 15);
  const float magnitude = exponent == 0 ? static_cast<float>(fraction) * 0x1p-24F
                                        : std::bit_cast<float>(wide_exponent << 23 | fraction << 13);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

/// Decodes a float of 8 bits, of which 4 are the exponent. It has NaN but no infinity, and its exponent's
/// bias is 8 less than f16's.
inline float from_e4m3(uint32_t bits) {
  return (bits & 0x7F) == 0x7F ? NAN : from_f16((bits & 0x80) << 8 | (bits & 0x7F) << 7) * 0x1p8F;
}

} // namespace fh::io
