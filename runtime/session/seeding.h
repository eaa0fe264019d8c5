// Pseudo-random values, for parameters that have no checkpoint and for the inputs of a benchmark.
#pragma once

#include "runtime/core/model.h"

#include <cstddef>
#include <span>
#include <string_view>

namespace fh::host {

/// The output of SplitMix64 at any position.
uint64_t random_bits(uint64_t seed, uint64_t position);

struct Distribution {
  fh_fill kind = FH_FILL_CONSTANT;
  double center = 0;
  double spread = 0;
};

/// An element's value depends only on the name, the seed, its position and the distribution, and is rounded
/// to the nearest of the type. Normal values stay within four deviations.
void fill_seeded(std::span<std::byte> elements, fh_dtype dtype, const Distribution& distribution,
                 std::string_view name, int threads = 1, uint64_t seed = 0);

} // namespace fh::host
