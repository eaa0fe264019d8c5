// Makes a reply keep to its plan. The model reasons freely. Then its content is constrained if that has a
// grammar, and a call from its opening marker on. If a call is needed, that marker is written for the model.
#pragma once

#include "runtime/text/schema/constraint.h"
#include "runtime/text/tools/reply_reader.h"

#include <deque>

namespace fh::language {

class ChatGuide final : public TokenGuide {
public:
  /// The plan and the trie must outlive it.
  ChatGuide(const ReplyPlan& plan, const schema::LazyTokenTrie& trie)
      : plan_(plan), trie_(trie), reader_(plan) {}

  void restart() override;
  std::optional<TokenId> sample(Sampler& sampler, std::span<const float> logits) override;
  bool is_closed() const override { return is_closed_; }

private:
  std::string text_of(TokenId token) const;
  void force(std::string_view marker);
  bool is_welcome(TokenId token);
  bool steer(TokenId refused);
  std::optional<TokenId> choose(Sampler& sampler, std::span<const float> logits);
  void follow(TokenId token);

  const ReplyPlan& plan_;
  const schema::LazyTokenTrie& trie_;
  ReplyReader reader_;
  std::deque<TokenId> forced_;
  std::optional<schema::Constraint> constraint_;
  int blank_tokens_ = 0; ///< So many have come in a row.
  bool is_closed_ = false;
};

} // namespace fh::language
