// Seeded values come from a counter-based generator: the random bits of an element are a hash of the tensor's
// name, the seed and the element's position. So element 1000 is computed without the ones before it, and any
// number of threads gives the same values.
#include "runtime/session/seeding.h"

#include "runtime/support/halves.h"
#include "runtime/support/tensor.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <thread>

namespace fh::host {
namespace {

/// Values are made a block at a time, in loops simple enough to be vectorised.
constexpr size_t block_size = 1024;
template <class T>
using Block = std::array<T, block_size>;

/// Hashes the name with FNV-1a.
uint64_t seed_of(std::string_view name) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char c : name) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  return hash;
}

/// SplitMix64's finalizer, which leaves 0 as it is.
uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

/// Inverse transform sampling, with the inverse of the normal distribution function as a piecewise linear
/// table. The logarithms and sines of Box-Muller would take longer, for a billion parameters, than compiling
/// the model.
class NormalQuantiles {
public:
  NormalQuantiles() {
    // Newton's method, outwards from the middle, where each knot is a good guess for the next.
    double x = 0;
    for (int i = pieces / 2; i < pieces; ++i) {
      for (int step = 0; step < 6; ++step) {
        const double excess = std::erfc(-x / std::numbers::sqrt2) / 2 - static_cast<double>(i) / pieces;
        x -= excess / density(x);
      }
      set_pair(i, x);
    }
    // The outermost piece keeps the mean of the infinite tail that it stands for.
    set_pair(pieces, 2 * density(x) * pieces - x);
  }

  float operator()(uint32_t bits) const {
    const uint32_t piece = bits >> fraction_bits;
    const float fraction = static_cast<float>(bits % (1 << fraction_bits)) / (1 << fraction_bits);
    return knots_[piece] + fraction * (knots_[piece + 1] - knots_[piece]);
  }

private:
  static constexpr int fraction_bits = 20;
  static constexpr int pieces = 1 << (32 - fraction_bits);

  static double density(double x) { return std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi); }
  void set_pair(int i, double x) {
    knots_[i] = static_cast<float>(x);
    knots_[pieces - i] = -knots_[i];
  }

  std::array<float, pieces + 1> knots_{};
};

void draw(Block<double>& values, Distribution distribution, uint64_t seed, size_t block) {
  if (distribution.kind == FH_FILL_CONSTANT) {
    values.fill(distribution.center);
    return;
  }
  Block<uint32_t> bits;
  for (size_t i = 0; i < block_size; i += 2) {
    const uint64_t pair = random_bits(seed, (block * block_size + i) / 2);
    std::memcpy(&bits[i], &pair, sizeof pair);
  }
  if (distribution.kind == FH_FILL_UNIFORM) {
    for (size_t i = 0; i < block_size; ++i)
      values[i] =
          distribution.center + distribution.spread * ((static_cast<int32_t>(bits[i]) + 0.5) * 0x1p-31);
    return;
  }
  static const NormalQuantiles quantile;
  for (size_t i = 0; i < block_size; ++i)
    values[i] = distribution.center + distribution.spread * quantile(bits[i]);
}

template <class Integer>
Integer to_integer(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return value > static_cast<double>(Limits::min()) ? static_cast<Integer>(std::llround(value))
                                                    : Limits::min();
}

void store(const Block<double>& values, fh_dtype dtype, std::span<std::byte> destination) {
  const auto store_as = [&](auto convert) {
    Block<decltype(convert(0.0))> converted;
    std::transform(values.begin(), values.end(), converted.begin(), convert);
    std::memcpy(destination.data(), converted.data(), destination.size());
  };
  switch (dtype) {
  case FH_F64: store_as([](double x) { return x; }); break;
  case FH_F32: store_as([](double x) { return static_cast<float>(x); }); break;
  case FH_BF16: store_as([](double x) { return io::to_bf16(x); }); break;
  case FH_F16: store_as([](double x) { return io::to_f16(x); }); break;
  case FH_I8: store_as(to_integer<int8_t>); break;
  case FH_I32: store_as(to_integer<int32_t>); break;
  case FH_I64: store_as(to_integer<int64_t>); break;
  case FH_BOOL: store_as([](double x) { return std::abs(x) >= 0.5; }); break;
  }
}

} // namespace

uint64_t random_bits(uint64_t seed, uint64_t position) {
  return mix(seed + (position + 1) * 0x9E3779B97F4A7C15);
}

void fill_seeded(std::span<std::byte> elements, fh_dtype dtype, const Distribution& distribution,
                 std::string_view name, int threads, uint64_t seed) {
  const size_t block_bytes = block_size * io::element_bytes(dtype);
  const size_t blocks = (elements.size() + block_bytes - 1) / block_bytes;
  constexpr size_t blocks_worth_a_thread = 256;
  const size_t parts = std::clamp<size_t>(blocks / blocks_worth_a_thread, 1, std::max(threads, 1));

  const auto fill_part = [&, stream = seed_of(name) ^ mix(seed)](size_t part) {
    Block<double> values;
    for (size_t block = blocks * part / parts; block < blocks * (part + 1) / parts; ++block) {
      draw(values, distribution, stream, block);
      const std::span<std::byte> rest = elements.subspan(block * block_bytes);
      store(values, dtype, rest.first(std::min(rest.size(), block_bytes)));
    }
  };
  std::vector<std::jthread> others;
  for (size_t part = 1; part < parts; ++part) others.emplace_back(fill_part, part);
  fill_part(0);
}

} // namespace fh::host
