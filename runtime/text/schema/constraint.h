// Constrained decoding: each token is sampled from those after which the reply can still fit a JSON Schema.
#pragma once

#include "runtime/text/codec.h"
#include "runtime/text/sampler.h"
#include "runtime/text/schema/matcher.h"
#include "runtime/text/schema/token_trie.h"

namespace fh::language::schema {

class Constraint {
public:
  /// The codec must outlive it.
  Constraint(Grammar grammar, const Codec& codec);
  Constraint(const Constraint&) = delete;
  Constraint& operator=(const Constraint&) = delete;

  /// Begins a new reply.
  void restart() { matcher_ = Matcher(grammar_); }
  bool is_complete() const { return matcher_.is_complete(); }
  bool is_closed() const { return matcher_.is_closed(); }

  /// Samples from the logits of all tokens, as if those that do not fit were -infinity, and takes the token
  /// in. An end token fits once the value is complete. It gives nothing if the value is complete and no token
  /// fits.
  std::optional<TokenId> sample(Sampler& sampler, std::span<const float> logits);

private:
  bool take(TokenId token);

  Grammar grammar_;
  const Codec& codec_;
  Matcher matcher_;
  std::optional<TokenTrie> trie_; ///< It is made when first needed, which a greedy reply may never do.
  /// The tokens that fit are kept with their matcher, which within a plain string stays the same.
  std::optional<Matcher> listed_for_;
  std::vector<TokenId> fitting_;
  std::vector<float> masked_;
};

} // namespace fh::language::schema
