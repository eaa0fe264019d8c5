#include "runtime/text/schema/constraint.h"

#include <cmath>

namespace fh::language::schema {

Constraint::Constraint(Grammar grammar, const Codec& codec)
    : grammar_(std::move(grammar)), codec_(codec), matcher_(grammar_) {}

bool Constraint::take(TokenId token) {
  if (codec_.is_end_token(token)) return is_complete();
  const std::string bytes = text_of(codec_, token);
  Matcher next = matcher_;
  if (bytes.empty() || !next.accept(bytes)) return false;
  matcher_ = std::move(next);
  return true;
}

std::optional<TokenId> Constraint::sample(Sampler& sampler, std::span<const float> logits) {
  // If the likeliest of all tokens fits, it is also the likeliest of those that do.
  if (sampler.needed_logits() == 1)
    if (const TokenId best = sampler.sample(logits); take(best)) return best;

  if (listed_for_ != matcher_) {
    if (!trie_) trie_.emplace(codec_);
    fitting_ = trie_->tokens_that_fit(matcher_);
    if (is_complete())
      fitting_.insert(fitting_.end(), codec_.end_tokens().begin(), codec_.end_tokens().end());
    listed_for_ = matcher_;
  }
  masked_.assign(logits.size(), -INFINITY);
  bool has_choice = false;
  for (const TokenId token : fitting_)
    if (token < std::ssize(logits)) {
      masked_[token] = logits[token];
      has_choice = true;
    }
  if (!has_choice && is_complete()) return std::nullopt;
  if (!has_choice) throw Error("no token of the tokenizer lets the reply go on as its schema demands");
  const TokenId token = sampler.sample(masked_);
  take(token);
  return token;
}

} // namespace fh::language::schema
