#pragma once

#include "runtime/text/sampler.h"

#include <optional>

namespace fh::language {

/// Narrows the choice of each token of a reply, as a JSON Schema does.
class TokenGuide {
public:
  virtual ~TokenGuide() = default;

  /// Begins a new reply.
  virtual void restart() = 0;
  /// Samples from the logits of all tokens, and takes the token in. It gives nothing if the reply is over.
  virtual std::optional<TokenId> sample(Sampler& sampler, std::span<const float> logits) = 0;
  /// Tells whether nothing more can follow.
  virtual bool is_closed() const = 0;
};

} // namespace fh::language
