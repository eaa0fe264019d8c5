// Counter-based random numbers: each is a pure function of a key and its position, so results depend
// on neither the thread count nor the fusion.
#pragma once

#include "fh/ops/elementwise.h"

#include <numbers>

namespace fh {
namespace detail {

inline constexpr uint64_t golden_gamma = 0x9E3779B97F4A7C15;

/// This is SplitMix64's finaliser (Steele, Lea and Flood, 2014).
constexpr Tensor mix(Tensor bits) {
  bits = (bits ^ shift_right(bits, 30)) * uint64_t{0xBF58476D1CE4E5B9};
  bits = (bits ^ shift_right(bits, 27)) * uint64_t{0x94D049BB133111EB};
  return bits ^ shift_right(bits, 31);
}

} // namespace detail

/// Derives the key of an independent stream from an i64 key and a number such as a step or a layer.
constexpr Tensor derive_key(const Operand& key, Argument stream) {
  const Attribution here(key);
  require(key.type() == Type{i64, {}}, "a random key must be one i64, but is ", key.type());
  return detail::mix(detail::mix(key + detail::golden_gamma) + stream);
}

/// Draws 64 random bits for each element, as i64.
constexpr Tensor random_bits(const Operand& key, const Shape& shape) {
  const Attribution here(key);
  // The attribute lets an MPI rank, which has only some rows of a batch, count from its own first row.
  const Tensor positions =
      detail::add_node(key.graph(), "iota", {i32, {element_count(shape)}}, {}, "fh.counts_draws");
  const Tensor counters = convert(positions, i64) + 1;
  return reshape(detail::mix(derive_key(key, 0) + (counters * detail::golden_gamma)), shape);
}

/// Draws f32 numbers in [0, 1).
constexpr Tensor random_uniform(const Operand& key, const Shape& shape) {
  const Attribution here(key);
  return convert(convert(shift_right(random_bits(key, shape), 40), i32), f32) * 0x1p-24;
}

/// Draws f32 numbers with mean 0 and deviation 1, by the Box-Muller transform.
constexpr Tensor random_normal(const Operand& key, const Shape& shape) {
  const Attribution here(key);
  const Tensor radius = sqrt(-2 * log(1 - random_uniform(derive_key(key, 1), shape)));
  return radius * cos(2 * std::numbers::pi * random_uniform(derive_key(key, 2), shape));
}

} // namespace fh
