// Changes to the logits before sampling, which discourage or favour some tokens.
#pragma once

#include "runtime/text/token.h"

#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace fh::language {

/// The penalties are applied in this order.
struct PenaltyOptions {
  /// As in transformers, it divides the positive logits of the prompt's and the reply's tokens, and
  /// multiplies the negative ones.
  double repetition = 1;
  double presence = 0;  ///< As in OpenAI's API, it is subtracted from each token that the reply has.
  double frequency = 0; ///< It is subtracted once for each time that the reply has the token.
  std::map<TokenId, double> biases = {};
};

/// An option out of range is an Error.
void require_valid(const PenaltyOptions& options);

class Penalties {
public:
  Penalties(PenaltyOptions options, std::span<const TokenId> prompt);

  bool is_active() const;
  /// Notes a token of the reply.
  void count(TokenId token);
  /// If it is active, it needs the logits of all tokens. The result lasts until this thread's next call.
  std::span<const float> applied_to(std::span<const float> logits) const;

private:
  PenaltyOptions options_;
  std::map<TokenId, std::int64_t> counts_; ///< A token that only the prompt has counts 0.
};

} // namespace fh::language
