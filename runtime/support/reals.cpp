#include "runtime/support/reals.h"

#include "runtime/support/halves.h"

#include <array>
#include <charconv>
#include <cstring>
#include <functional>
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
  case FH_BF16: return from_bf16(load<uint16_t>(elements, index));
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
  // With the types fixed, the loop is vectorised.
  const auto to_f32 = [&]<class T>(T, auto widen) {
    for (size_t i = 0; i < count; ++i) store(destination, i, widen(load<T>(source, i)));
  };
  if (to == FH_F32 && from == FH_F32) return to_f32(float(), std::identity());
  if (to == FH_F32 && from == FH_BF16) return to_f32(uint16_t(), [](uint16_t x) { return from_bf16(x); });
  if (to == FH_F32 && from == FH_F16) return to_f32(uint16_t(), [](uint16_t x) { return from_f16(x); });
  for (size_t i = 0; i < count; ++i) store_real(destination, to, i, load_real(source, from, i));
}

std::string real_text(double value, fh_dtype dtype) {
  return dtype == FH_F64 ? text_of(value) : text_of(static_cast<float>(value));
}

std::string rounded_text(double value, int digits) {
  return text_of(value, std::chars_format::general, digits);
}

} // namespace fh::io
