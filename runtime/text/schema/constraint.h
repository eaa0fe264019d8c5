// Constrained decoding: each token is sampled from those after which the reply can still fit a JSON Schema.
#pragma once

#include "runtime/text/codec.h"
#include "runtime/text/schema/matcher.h"
#include "runtime/text/schema/token_trie.h"
#include "runtime/text/token_guide.h"

namespace fh::language::schema {

class Constraint final : public TokenGuide {
public:
  /// The trie must outlive it.
  Constraint(std::shared_ptr<const Grammar> grammar, const LazyTokenTrie& trie);

  void restart() override { matcher_ = Matcher(*grammar_); }
  bool is_complete() const { return matcher_.is_complete(); }
  bool is_closed() const override { return matcher_.is_closed(); }

  /// Takes text in, if it fits.
  bool take_text(std::string_view bytes);

  /// Samples from the logits of all tokens, as if those that do not fit were -infinity, and takes the token
  /// in. An end token fits once the value is complete. It gives nothing if the value is complete and no token
  /// fits.
  std::optional<TokenId> sample(Sampler& sampler, std::span<const float> logits) override;

private:
  bool take(TokenId token);

  std::shared_ptr<const Grammar> grammar_;
  const LazyTokenTrie& trie_;
  const Codec& codec_;
  Matcher matcher_;
  /// `fitting_` caches the tokens that fit the matcher `listed_for_`. Within a string with no pattern or
  /// bounds the matcher does not change, so the list is reused.
  std::optional<Matcher> listed_for_;
  std::vector<TokenId> fitting_;
};

} // namespace fh::language::schema
