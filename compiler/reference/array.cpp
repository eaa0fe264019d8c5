#include "compiler/reference/array.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

namespace fhc::reference {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64);
static_assert(std::endian::native == std::endian::little);

/// The layout of a 16-bit float: a sign, a biased exponent and a fraction.
struct HalfFormat {
  explicit HalfFormat(fh::DType dtype) : fraction_bits(dtype == fh::f16 ? 10 : 7) {}

  /// The power of two that is the gap between neighbouring numbers of this magnitude.
  int gap_at(long double magnitude) const {
    return std::max(std::ilogb(magnitude), 1 - bias) - fraction_bits;
  }

  double round(long double value) const {
    if (value == 0 || !std::isfinite(value)) return static_cast<double>(value);
    const int gap = gap_at(value);
    const auto nearest = static_cast<double>(std::ldexp(std::rint(std::ldexp(value, -gap)), gap));
    return std::abs(nearest) < std::ldexp(2.0, bias) ? nearest : std::copysign(HUGE_VAL, nearest);
  }

  double decode(int bits) const {
    const int unsigned_bits = bits & ~sign;
    const int exponent = std::max(unsigned_bits >> fraction_bits, 1);
    const int significand = unsigned_bits - ((exponent - 1) << fraction_bits);
    double magnitude = std::ldexp(significand, exponent - bias - fraction_bits);
    if (unsigned_bits >= infinity) magnitude = unsigned_bits == infinity ? HUGE_VAL : NAN;
    return (bits & sign) != 0 ? -magnitude : magnitude;
  }

  int encode(double value) const {
    if (std::isnan(value)) return infinity | (1 << (fraction_bits - 1));
    const double magnitude = round(std::abs(value));
    const int sign_bit = std::signbit(value) ? sign : 0;
    if (magnitude == 0) return sign_bit;
    if (std::isinf(magnitude)) return sign_bit | infinity;
    const int gap = gap_at(magnitude);
    const int exponent = gap + fraction_bits + bias;
    return sign_bit | (((exponent - 1) << fraction_bits) + static_cast<int>(std::ldexp(magnitude, -gap)));
  }

  static constexpr int sign = 0x8000;
  int fraction_bits;
  int bias = (1 << (14 - fraction_bits)) - 1;
  int infinity = sign - (1 << fraction_bits);
};

Number from_bits(uint64_t bits, fh::DType dtype) {
  if (!is_float(dtype)) return {.integer = wrapped(bits, dtype)};
  if (dtype == fh::f64) return {.real = std::bit_cast<double>(bits)};
  if (dtype == fh::f32) return {.real = std::bit_cast<float>(static_cast<uint32_t>(bits))};
  return {.real = HalfFormat(dtype).decode(static_cast<int>(bits))};
}

uint64_t to_bits(Number number, fh::DType dtype) {
  if (!is_float(dtype)) return number.integer;
  if (dtype == fh::f64) return std::bit_cast<uint64_t>(number.real);
  if (dtype == fh::f32) return std::bit_cast<uint32_t>(static_cast<float>(number.real));
  return HalfFormat(dtype).encode(number.real);
}

} // namespace

Array::Array(fh::DType dtype, Extents shape) : dtype(dtype), shape(std::move(shape)) {
  elements.assign(count(0, rank()), from_bits(0, dtype));
}

Array::Array(fh::DType dtype, Extents shape, std::span<const std::byte> bytes)
    : Array(dtype, std::move(shape)) {
  const int64_t width = byte_width(dtype);
  fh::require(std::ssize(bytes) == size() * width, bytes.size(), " bytes are not ", size(), " of ", dtype);
  for (int64_t i = 0; i < size(); ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[i * width], width);
    elements[i] = from_bits(bits, dtype);
  }
}

std::vector<std::byte> Array::bytes() const {
  const int64_t width = byte_width(dtype);
  std::vector<std::byte> bytes(size() * width);
  for (int64_t i = 0; i < size(); ++i) {
    const uint64_t bits = to_bits(elements[i], dtype);
    std::memcpy(&bytes[i * width], &bits, width);
  }
  return bytes;
}

int64_t Array::count(int64_t begin, int64_t end) const {
  return std::accumulate(shape.begin() + begin, shape.begin() + end, int64_t{1}, std::multiplies());
}

int64_t value_of(const fh::Dim& dim, const Sizes& sizes) {
  int64_t sum = dim.constant();
  for (const fh::Dim::Term& term : dim.terms()) {
    int64_t product = term.coefficient;
    for (const fh::Dim::Factor& factor : term.factors) {
      const auto& [name, min, max] = factor.symbol;
      const auto size = sizes.find(std::string(name.view()));
      fh::require(size != sizes.end(), "the size '", name, "' has no value");
      fh::require(min <= size->second && size->second <= max, "the size '", name, "' is ", size->second,
                  ", but must be from ", min, " to ", max);
      product *= factor.at(size->second);
    }
    sum += product;
  }
  return sum;
}

Extents extents_of(const fh::Shape& shape, const Sizes& sizes) {
  Extents extents;
  for (const fh::Dim& extent : shape) {
    extents.push_back(value_of(extent, sizes));
    fh::require(extents.back() >= 0, "the extent ", extent, " is negative");
  }
  return extents;
}

double rounded(long double value, fh::DType dtype) {
  if (dtype == fh::f64) return static_cast<double>(value);
  if (dtype == fh::f32) return static_cast<float>(value);
  return HalfFormat(dtype).round(value);
}

int64_t wrapped(uint64_t bits, fh::DType dtype) {
  if (dtype == fh::boolean) return static_cast<int64_t>(bits & 1);
  const int64_t unused = 64 - (8 * byte_width(dtype));
  return static_cast<int64_t>(bits << unused) >> unused;
}

} // namespace fhc::reference
