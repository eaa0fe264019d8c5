// Dropout whose mask is a pure function of the seed, the training step and the layer's name. So a resumed
// run draws what an unbroken one does, and the backward pass need not store the mask.
#pragma once

#include "fh/model/model.h"
#include "fh/ops/random.h"

namespace fh {
namespace detail {

/// This is the FNV-1a hash.
constexpr uint64_t hash(const Text& name) {
  uint64_t bits = 0xCBF29CE484222325;
  for (const char character : name.view()) bits = (bits ^ static_cast<uint8_t>(character)) * 0x100000001B3;
  return bits;
}

} // namespace detail

namespace nn {

struct Dropout {
  double rate = 0;
  int64_t seed = 0;
};

/// Zeroes each element with the probability `rate`, and scales the others so that the mean stays.
constexpr Tensor dropout(const Scope& scope, const Operand& x, const Dropout& options) {
  const Attribution here(x);
  require(options.rate >= 0 && options.rate < 1, "dropout: the rate must be at least 0 and below 1");
  if (options.rate == 0) return x;
  const Tensor step = scope.root().state("training.step", i64, {});
  const Tensor key = derive_key(derive_key(step, options.seed), detail::hash(scope.path()));
  return where(random_uniform(key, x.shape()) < options.rate, 0, x * (1 / (1 - options.rate)));
}

} // namespace nn
} // namespace fh
