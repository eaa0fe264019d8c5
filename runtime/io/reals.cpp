#include "runtime/io/reals.h"

#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <stdexcept>

namespace fh::io {
namespace {

template <class T>
T load(Bytes elements, size_t index) {
  T value;
  std::memcpy(&value, &elements[index * sizeof value], sizeof value);
  return value;
}

void store(std::span<std::byte> elements, size_t index, auto value) {
  std::memcpy(&elements[index * sizeof value], &value, sizeof value);
}

float from_f16(uint32_t bits) {
  const uint32_t exponent = bits >> 10 & 0x1F, fraction = bits & 0x3FF;
  const uint32_t wide_exponent = exponent == 0x1F ? 0xFF : exponent + (127 - 15);
  const float magnitude = exponent == 0 ? static_cast<float>(fraction) * 0x1p-24F
                                        : std::bit_cast<float>(wide_exponent << 23 | fraction << 13);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

std::string text_of(auto... arguments) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), arguments...).ptr};
}

} // namespace

bool widens(fh_dtype from, fh_dtype to) {
  return is_real(from) && is_real(to) && element_bytes(from) < element_bytes(to);
}

double load_real(Bytes elements, fh_dtype dtype, size_t index) {
  switch (dtype) {
  case FH_F64: return load<double>(elements, index);
  case FH_F32: return load<float>(elements, index);
  case FH_BF16: return std::bit_cast<float>(uint32_t{load<uint16_t>(elements, index)} << 16);
  case FH_F16: return from_f16(load<uint16_t>(elements, index));
  default: throw std::runtime_error("expected a float, not " + std::string(type_name(dtype)));
  }
}

void store_real(std::span<std::byte> elements, fh_dtype dtype, size_t index, double value) {
  switch (dtype) {
  case FH_F64: store(elements, index, value); break;
  case FH_F32: store(elements, index, static_cast<float>(value)); break;
  case FH_I32: store(elements, index, static_cast<int32_t>(value)); break;
  default: throw std::runtime_error("expected f32 or f64, not " + std::string(type_name(dtype)));
  }
}

void convert_reals(Bytes source, fh_dtype from, std::span<std::byte> destination, fh_dtype to) {
  const size_t count = source.size() / element_bytes(from);
  for (size_t i = 0; i < count; ++i) store_real(destination, to, i, load_real(source, from, i));
}

std::string real_text(double value, fh_dtype dtype) {
  return dtype == FH_F64 ? text_of(value) : text_of(static_cast<float>(value));
}

std::string rounded_text(double value, int digits) {
  return text_of(value, std::chars_format::general, digits);
}

} // namespace fh::io
