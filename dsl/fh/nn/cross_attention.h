// What the decoder of an encoder-decoder attends to. The entry `encode_source` leaves each layer's keys and
// values in the state, so that `next` is a language model like any other.
#pragma once

#include "fh/nn/cache.h"

namespace fh::nn {

/// Describes the keys or the values of a source, of up to `capacity` positions.
struct SourceCache {
  int64_t capacity;
  int64_t heads;
  int64_t head_width;
  DType dtype = f32; ///< is a float type, or i8 as in `Cache`
};

/// Has `entry` store `x` [S, heads, D] as the state `name`. Positions from S on keep what they held.
constexpr void store_source(const Scope& scope, const Text& name, const Operand& x, const Entry& entry,
                            const SourceCache& cache) {
  const Attribution here(x);
  require(x.rank() == 3 && x.extent(1) == cache.heads && x.extent(2) == cache.head_width,
          "store_source: ", x.type(), " is not [S, ", cache.heads, ", ", cache.head_width, "]");
  remember(scope, name, x, {entry, 0, cache.capacity, cache.dtype});
}

/// Gives all [capacity, heads, D] of what `store_source` left, as f32.
constexpr Tensor stored_source(const Scope& scope, const Text& name, const SourceCache& cache,
                               Site site = Site::current()) {
  const Attribution here(scope.graph(), site);
  const auto read = [&](const Text& state, DType dtype, int64_t width) {
    return swap_axes(scope.state(state, dtype, {cache.heads, cache.capacity, width}), 0, 1);
  };
  const Tensor stored = read(name, cache.dtype, cache.head_width);
  if (cache.dtype != i8) return convert(stored, f32);
  const int64_t scales = cache.head_width / detail::scaled_group(cache.head_width);
  return from_bytes({stored, read(text(name, "_scales"), f32, scales)});
}

} // namespace fh::nn
