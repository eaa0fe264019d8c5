#include "runtime/text/logit_scans.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numbers>

namespace fh::language {
namespace {

constexpr std::size_t lane_count = 4;
using FloatLanes = float __attribute__((vector_size(4 * lane_count)));
using IntLanes = std::int32_t __attribute__((vector_size(4 * lane_count)));

/// Lanes past the end get -infinity.
FloatLanes lanes_at(std::span<const float> logits, std::size_t first) {
  FloatLanes lanes = FloatLanes{} - INFINITY;
  if (first + lane_count <= logits.size())
    std::memcpy(&lanes, &logits[first], sizeof lanes);
  else
    for (std::size_t i = first; i < logits.size(); ++i) lanes[i - first] = logits[i];
  return lanes;
}

/// For x from -80 to 0, e^x is 2^n e^r with r within half of ln 2, where Taylor's series needs seven terms.
FloatLanes exponential(FloatLanes x) {
  // Adding 1.5 * 2^23 rounds to a whole number, which then lies in the low bits.
  constexpr float rounder = 0x1.8p23F;
  const FloatLanes shifted = (x * std::numbers::log2e_v<float>)+rounder;
  const FloatLanes n = shifted - rounder;
  // The first part of ln 2 has so few bits that its product is exact.
  constexpr float ln2_high = 355.0F / 512;
  const FloatLanes r = (x - (n * ln2_high)) - (n * static_cast<float>(std::numbers::ln2 - ln2_high));
  FloatLanes series = (r * (1.0F / 720)) + (1.0F / 120);
  for (const float coefficient : {1.0F / 24, 1.0F / 6, 1.0F / 2, 1.0F, 1.0F})
    series = (series * r) + coefficient;
  const IntLanes power = (std::bit_cast<IntLanes>(shifted) - std::bit_cast<std::int32_t>(rounder) + 127)
                         << 23;
  return series * std::bit_cast<FloatLanes>(power);
}

FloatLanes weights_of(FloatLanes logits, const SoftmaxWeights& of, float scale) {
  const IntLanes counts = logits >= of.floor;
  // The difference of two halves cannot overflow.
  const FloatLanes weights =
      exponential(counts != 0 ? ((logits * 0.5F) - (of.greatest * 0.5F)) * scale * 2 : 0);
  return counts != 0 ? weights : 0;
}

float scale_of(const SoftmaxWeights& weights) {
  return static_cast<float>(std::min<double>(1 / weights.temperature, std::numeric_limits<float>::max()));
}

} // namespace

float greatest_logit(std::span<const float> logits) {
  // Several maxima are kept, so that no comparison waits for the last.
  std::array<FloatLanes, 4> maxima{};
  maxima.fill(FloatLanes{} - INFINITY);
  IntLanes are_numbers = IntLanes{} - 1;
  for (std::size_t first = 0; first < logits.size(); first += maxima.size() * lane_count)
    for (std::size_t i = 0; i < maxima.size(); ++i) {
      const FloatLanes lanes = lanes_at(logits, first + (i * lane_count));
      maxima[i] = lanes > maxima[i] ? lanes : maxima[i];
      are_numbers &= lanes >= -INFINITY;
    }
  float greatest = -INFINITY;
  for (std::size_t lane = 0; lane < lane_count; ++lane) {
    if (are_numbers[lane] == 0) return NAN;
    for (const FloatLanes& some : maxima) greatest = std::max(greatest, some[lane]);
  }
  return greatest;
}

std::vector<double> SoftmaxWeights::block_sums(std::span<const float> logits) const {
  const float scale = scale_of(*this);
  std::vector<double> sums;
  for (std::size_t block = 0; block < logits.size(); block += block_size) {
    FloatLanes sum{};
    for (std::size_t first = block; first < std::min(block + block_size, logits.size()); first += lane_count)
      sum += weights_of(lanes_at(logits, first), *this, scale);
    sums.push_back(double{sum[0]} + sum[1] + sum[2] + sum[3]);
  }
  return sums;
}

std::vector<float> SoftmaxWeights::of_block(std::span<const float> logits) const {
  std::vector<float> weights(block_size);
  for (std::size_t first = 0; first < block_size; first += lane_count) {
    const FloatLanes lanes = weights_of(lanes_at(logits, first), *this, scale_of(*this));
    std::memcpy(&weights[first], &lanes, sizeof lanes);
  }
  return weights;
}

// Candidates gather until there are twice as many as wanted. The better half then stays, and raises the
// floor.
std::vector<std::size_t> greatest_places(std::span<const float> logits, std::size_t count, float floor) {
  const auto is_greater = [&](std::size_t a, std::size_t b) {
    return logits[a] > logits[b] || (logits[a] == logits[b] && a < b);
  };
  count = std::min(count, logits.size());
  std::vector<std::size_t> places;
  for (std::size_t place = 0; count > 0 && place < logits.size(); ++place) {
    if (logits[place] < floor) continue;
    places.push_back(place);
    if (places.size() < 2 * count) continue;
    std::ranges::nth_element(places, places.begin() + static_cast<std::ptrdiff_t>(count - 1), is_greater);
    places.resize(count);
    floor = std::nextafter(logits[places.back()], INFINITY);
  }
  std::ranges::sort(places, is_greater);
  places.resize(std::min(places.size(), count));
  return places;
}

} // namespace fh::language
