#include "compiler/reference/comparison.h"

#include <algorithm>
#include <array>
#include <bit>

namespace fhc::reference {
namespace {

constexpr double slope_tolerance = 1e-6;
/// Rounding may leave this much of a slope of zero, relative to the terms of the loss.
constexpr double slope_noise = 1e-10;
/// A short step drowns in rounding and a long one may cross a kink, so one of these must do.
constexpr std::array<double, 5> slope_steps = {0x1p-20, 0x1p-18, 0x1p-14, 0x1p-24, 0x1p-9};

double jittered(double value, double share) {
  uint64_t bits = std::bit_cast<uint64_t>(value) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 32)) * 0xD6E8FEB86659FD93;
  return value * (1 + (share * direction_from(bits >> 56)));
}

} // namespace

Distance distance(const Array& actual, const Array& expected) {
  Distance result;
  long double error_squared = 0;
  long double size_squared = 0;
  long double largest = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const bool is_real = is_float(expected.dtype);
    const auto number = [&](const Array& array) -> long double {
      if (!is_real) return array.elements[i].integer;
      // The evaluator does not round f32, and so overflows later.
      const double real = array.elements[i].real;
      return array.dtype == fh::f32 ? static_cast<float>(real) : real;
    };
    const long double got = number(actual);
    const long double want = number(expected);
    if (std::isfinite(want)) size_squared += want * want;
    if (got == want || (std::isnan(got) && std::isnan(want))) continue;
    const long double error = std::isfinite(got - want) ? std::abs(got - want) : HUGE_VALL;
    error_squared += error * error;
    if (error > largest) result.worst = i;
    largest = std::max(largest, error);
  }
  result.error = static_cast<double>(std::sqrt(error_squared));
  result.size = static_cast<double>(std::sqrt(size_squared));
  return result;
}

void jitter(Array& array, double share) {
  for (Number& element : array.elements)
    if (element.real != std::trunc(element.real)) element.real = jittered(element.real, share);
}

void round_roughly(Array& array, double share) {
  for (Number& element : array.elements)
    if (element.real != static_cast<float>(element.real))
      element.real = static_cast<float>(jittered(element.real, share));
}

std::vector<double> contradicting_slopes(std::span<const Sum> claimed,
                                         const std::function<Sum(double)>& slope_at) {
  std::vector<double> measured;
  for (const double step : slope_steps) {
    const Sum slope = slope_at(step);
    const auto agrees = [&](const Sum& claim) {
      return std::isfinite(claim.size + slope.size) &&
             std::abs(claim.value - slope.value) <=
                 (slope_tolerance * claim.size) + (slope_noise * slope.size);
    };
    if (std::ranges::all_of(claimed, agrees)) return {};
    measured.push_back(slope.value);
  }
  return measured;
}

} // namespace fhc::reference
