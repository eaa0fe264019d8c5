#pragma once

#include "runtime/text/error.h"
#include "runtime/text/token.h"

#include <cstdint>
#include <span>

namespace fh::language {

/// The options are applied in this order, as in transformers.
struct SamplingOptions {
  double temperature = 1; ///< 0 takes the first greatest logit.
  std::int64_t top_k = 0; ///< Keeps this many of the likeliest tokens; 0 keeps all.
  double top_p = 1;       ///< Keeps the fewest likeliest tokens that hold this share; in (0, 1].
  std::uint64_t seed = 0;
  double min_p = 0; ///< Keeps the tokens that are at least this share as likely as the likeliest; in [0, 1].
};

/// Picks the next token. The same seed and logits give the same tokens with any standard library.
class Sampler {
public:
  /// An option out of range is an Error.
  explicit Sampler(const SamplingOptions& options);

  /// How many of the greatest logits the choice depends on, or 0 if it needs all. Among equal logits, the one
  /// with the lower id counts as greater.
  std::int64_t needed_logits() const { return options_.temperature == 0 ? 1 : options_.top_k; }

  /// A logit of -infinity rules its token out. NaN, +infinity or no token left is an Error. If only the
  /// needed logits are given, `tokens` says whose they are, in rising order.
  TokenId sample(std::span<const float> logits, std::span<const TokenId> tokens = {});

private:
  float floor_for(float greatest, double least_exponent) const;
  std::size_t draw_from_all(std::span<const float> logits, float greatest);
  std::size_t draw_from_likeliest(std::span<const float> logits, float greatest);

  SamplingOptions options_;
  std::uint64_t random_state_;
};

} // namespace fh::language
