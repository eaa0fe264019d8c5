// The KV cache, which holds the keys and values that attention remembers from earlier calls.
//
// With a sliding window the cache is a ring buffer. It is written twice, one period apart, so that any window
// is one run of memory, and attention reads it as it reads a plain cache. With a period of 4 and a window of
// 3, after the positions 0 to 4:
//
//   4 1 2 3 4 1 2 3        position 4 sees the run 2 3 4
//
// A chunk that runs over the end of the first copy goes on into the second, where it belongs too. The start
// of the first copy then misses it, but a period is so long that no window reaches back there.
#pragma once

#include "fh/model/grad.h"
#include "fh/model/model.h"
#include "fh/ops/reductions.h"

namespace fh::nn {

struct Cache {
  Entry entry;
  Dim past; ///< the positions that earlier calls filled
  int64_t capacity;
  /// This is a float type or i8. With i8, each 32 bytes share an f32 scale, or a whole head does if its width
  /// is not a multiple of 32.
  DType dtype = f32;
  int64_t window = 0; ///< If not 0, attention has this window, and older positions may be forgotten.
};

} // namespace fh::nn

namespace fh::detail {

/// Gives how many of a head's bytes share a scale.
constexpr int64_t scaled_group(int64_t width) { return width % Format::unit == 0 ? Format::unit : width; }

/// One period holds a whole chunk, and the window of its first token.
constexpr int64_t ring_period(const nn::Cache& cache, const Dim& chunk) {
  return cache.window - 1 + chunk.max();
}
constexpr int64_t ring_size(const nn::Cache& cache, const Dim& chunk) {
  return (2 * ring_period(cache, chunk)) + chunk.max();
}

} // namespace fh::detail

namespace fh::nn {

/// Tells whether a cache that takes `chunk` tokens in a call is a ring, which it is if that saves memory. A
/// ring can be rewound by the bound of `chunk`, and its model must say so with `limit_rewind`.
constexpr bool is_ring(const Cache& cache, const Dim& chunk) {
  return cache.window > 0 && cache.window < cache.capacity &&
         detail::ring_size(cache, chunk) < cache.capacity;
}

/// Reads the setting "kv_cache".
constexpr DType cache_type(Settings& settings) {
  return settings.string("kv_cache", "") == "int8" ? i8 : settings.float_type("kv_cache", f32);
}

/// Holds bytes [..., D] and their scales [..., groups].
struct ScaledBytes {
  Tensor codes;
  Tensor scales;
};

/// Rounds each group along the last axis to multiples of its largest magnitude / 127.
constexpr ScaledBytes to_bytes(const Operand& x) {
  const Attribution here(x);
  const int64_t width = x.extent(-1).value();
  const int64_t group = detail::scaled_group(width);
  const Tensor groups = unflatten(convert(x, widened(x.dtype())), -1, {width / group, group});
  const Tensor scales = max(abs(groups), -1, keep_axes) / 127;
  const Tensor codes = round(groups / where(scales > 0, scales, 1));
  return {convert(reshape(codes, x.shape()), i8), squeeze(scales, -1)};
}

constexpr Tensor from_bytes(const ScaledBytes& bytes, Site site = Site::current()) {
  const Attribution here(Operand(bytes.codes, site));
  const Dim& groups = bytes.scales.extent(-1);
  const Tensor codes = unflatten(bytes.codes, -1, {groups, bytes.codes.extent(-1) / groups.value()});
  return flatten(convert(codes, bytes.scales.dtype()) * unsqueeze(bytes.scales, -1), -2, -1);
}

/// Rounds `x` as storing it in a cache of this type would. Gradients pass as if it were not rounded.
constexpr Tensor as_cached(const Operand& x, DType dtype) {
  const Attribution here(x);
  if (dtype != i8) return convert(convert(x, dtype), x.dtype());
  return custom_gradient(convert(from_bytes(to_bytes(x)), x.dtype()), {x},
                         [](const Tensor& gradient) { return Tensors{gradient}; });
}

/// Appends keys or values [T, heads, D] to the state `name`, and returns all [past + T, heads, D] of them.
/// A ring returns only those within the window of the first new token.
constexpr Tensor remember(const Scope& scope, const Text& name, const Operand& x, const Cache& cache) {
  const Attribution here(x);
  require(x.rank() == 3, "remember: needs [T, heads, D], but got ", x.type());
  const Dim& count = x.extent(0);
  const bool wraps = is_ring(cache, count);
  const auto append = [&](const Text& state_name, const Tensor& latest) {
    // The cache is stored head by head, so that attention reads each head from consecutive addresses.
    const int64_t size = wraps ? detail::ring_size(cache, count) : cache.capacity;
    const State old = scope.state(state_name, latest.dtype(), {x.extent(1), size, latest.extent(2)});
    const Tensor by_head = swap_axes(latest, 0, 1);
    Tensor extended = old;
    Dim place = cache.past;
    Dim first = 0;
    if (wraps) {
      const int64_t period = detail::ring_period(cache, count);
      extended = update(extended, by_head, 1, cache.past % period);
      place = (cache.past % period) + period;
      first = place - min(cache.past, Dim(cache.window - 1));
    }
    extended = update(extended, by_head, 1, place);
    cache.entry.write(old, extended);
    return swap_axes(slice(extended, 1, first, place + count), 0, 1);
  };
  if (cache.dtype != i8) return convert(append(name, convert(x, cache.dtype)), x.dtype());
  const ScaledBytes latest = to_bytes(x);
  return convert(from_bytes({append(name, latest.codes), append(text(name, "_scales"), latest.scales)}),
                 x.dtype());
}

/// Declares that `past` may go back by at most `reach` tokens from the furthest that the text has been, or to
/// 0. The state "rewind.positions" lists the values at which the next call may go on, and the commands learn
/// the reach from its size. A call with any other `past` gives NaN for `logits`, as do all later ones until
/// the text starts again.
constexpr Tensor limit_rewind(const Scope& root, const Operand& logits, const Cache& cache, const Dim& chunk,
                              int64_t reach) {
  const Attribution here(logits);
  require(reach >= 0, "limit_rewind: the reach cannot be ", reach);
  Graph& graph = logits.graph();
  const State allowed = root.state("rewind.positions", i32, {reach + 1});
  // Taking the positions from a range also refuses a call that overruns the capacity, which a ring does not.
  const Tensor positions = detail::iota(graph, cache.capacity + 1);
  const Tensor past = at(positions, 0, cache.past);
  const Tensor end = at(positions, 0, cache.past + chunk);
  const Tensor lowest = where(past == 0, 0, at(allowed, 0, 0));
  const Tensor is_allowed = (past >= lowest) & (past <= at(allowed, 0, -1));
  const Tensor from_now = minimum(maximum(lowest, end - reach) + detail::iota(graph, reach + 1), end);
  cache.entry.write(allowed, where(is_allowed, from_now, 0));
  return where(is_allowed, logits, std::numeric_limits<double>::quiet_NaN());
}

} // namespace fh::nn
