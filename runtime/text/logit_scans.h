// The passes over a whole vocabulary, which a server makes for every sequence at every step. They take four
// logits at a time, and add in one order on every machine.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace fh::language {

/// Gives NaN if any logit is NaN.
float greatest_logit(std::span<const float> logits);

/// A token's weight is e^((logit - greatest) / temperature), to 2 parts in ten million, or 0 below `floor`.
struct SoftmaxWeights {
  static constexpr std::size_t block_size = 256;

  /// Gives the sum of the weights of each block of logits.
  std::vector<double> block_sums(std::span<const float> logits) const;
  /// Gives the weights of at most one block.
  std::vector<float> of_block(std::span<const float> logits) const;

  float greatest;
  double temperature;
  float floor; ///< No logit at or above it may be more than 80 temperatures below the greatest.
};

/// Gives the places of the `count` greatest logits that reach `floor`, the greatest first. Among equal
/// logits, the one at the lower place counts as greater.
std::vector<std::size_t> greatest_places(std::span<const float> logits, std::size_t count, float floor);

} // namespace fh::language
