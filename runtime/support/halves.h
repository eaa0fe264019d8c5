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

/// Decodes a float of 8 bits, of which 4 are the exponent. It has NaN, but no infinity.
inline float from_e4m3(uint8_t bits) {
  const int exponent = bits >> 3 & 15, fraction = bits & 7;
  if (exponent == 15 && fraction == 7) return NAN;
  const auto significand = static_cast<float>(exponent == 0 ? 2 * fraction : 8 + fraction);
  return std::ldexp(bits >= 128 ? -significand : significand, exponent - 10);
}

inline uint16_t to_bf16(double value) {
  return round_off(std::bit_cast<uint32_t>(static_cast<float>(value)), 16);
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

} // namespace fh::io
