// The model's own log-probabilities, which no temperature, penalty or schema has changed.
#pragma once

#include "runtime/text/token.h"

#include <cstdint>
#include <span>
#include <vector>

namespace fh::language {

struct LogProbabilities {
  struct Entry {
    TokenId token;
    float logprob;
  };

  Entry chosen;
  std::vector<Entry> likeliest; ///< The likeliest comes first.
};

/// The greatest logit must be finite.
LogProbabilities log_probabilities(std::span<const float> logits, TokenId chosen, std::int64_t likeliest);

} // namespace fh::language
