// Constrained decoding of a chat's reply, by its ReplyPlan. The model reasons freely. After that, the content
// is constrained if the plan has a grammar for it, and so is each call, from its opening marker on. For
// example, if a call is needed and the model begins with "Sure", it gets "<tool_call>" in place of that, and
// can then write only the JSON of a call.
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
  int blank_tokens_ = 0; ///< It counts the tokens of only white space that have just come in a row.
  bool is_closed_ = false;
};

} // namespace fh::language
