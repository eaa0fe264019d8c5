// The KV cache, which holds the keys and values that attention remembers from earlier calls.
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
};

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
  const int64_t group = width % Format::unit == 0 ? Format::unit : width;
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
constexpr Tensor remember(const Scope& scope, const Text& name, const Operand& x, const Cache& cache) {
  const Attribution here(x);
  require(x.rank() == 3, "remember: needs [T, heads, D], but got ", x.type());
  const auto append = [&](const Text& state_name, const Tensor& latest) {
    // The cache is stored head by head, so that attention reads each head from consecutive addresses.
    const State old =
        scope.state(state_name, latest.dtype(), {x.extent(1), cache.capacity, latest.extent(2)});
    const Tensor extended = update(old, swap_axes(latest, 0, 1), 1, cache.past);
    cache.entry.write(old, extended);
    return swap_axes(slice(extended, 1, 0, cache.past + x.extent(0)), 0, 1);
  };
  if (cache.dtype != i8) return convert(append(name, convert(x, cache.dtype)), x.dtype());
  const ScaledBytes latest = to_bytes(x);
  return convert(from_bytes({append(name, latest.codes), append(text(name, "_scales"), latest.scales)}),
                 x.dtype());
}

} // namespace fh::nn
