#include "runtime/text/schema/constraint.h"

#include <cmath>

namespace fh::language::schema {

Constraint::Constraint(std::shared_ptr<const Grammar> grammar, const LazyTokenTrie& trie)
    : grammar_(std::move(grammar)), trie_(trie), codec_(trie.codec), matcher_(*grammar_) {}

bool Constraint::take(TokenId token) {
  if (codec_.is_end_token(token)) return is_complete();
  const std::string bytes = text_of(codec_, token);
  return !bytes.empty() && take_text(bytes);
}

bool Constraint::take_text(std::string_view bytes) {
  Matcher next = matcher_;
  if (!next.accept(bytes)) return false;
  matcher_ = std::move(next);
  return true;
}

std::optional<TokenId> Constraint::sample(Sampler& sampler, std::span<const float> logits) {
  // If the likeliest of all tokens fits, it is also the likeliest of those that do.
  if (sampler.needed_logits() == 1)
    if (const TokenId best = sampler.sample(logits); take(best)) return best;

  if (listed_for_ != matcher_) {
    fitting_ = trie_.get().tokens_that_fit(matcher_);
    if (is_complete())
      fitting_.insert(fitting_.end(), codec_.end_tokens().begin(), codec_.end_tokens().end());
    listed_for_ = matcher_;
  }
  std::vector<float> masked(logits.size(), -INFINITY);
  bool has_choice = false;
  for (const TokenId token : fitting_)
    if (token < std::ssize(logits)) {
      masked[token] = logits[token];
      has_choice = true;
    }
  if (!has_choice && is_complete()) return std::nullopt;
  if (!has_choice && matcher_.is_at_deepest_level())
    throw Error("the reply would be nested deeper than the limit of " + std::to_string(Matcher::max_levels));
  if (!has_choice) throw Error("no token of the tokenizer lets the reply go on as its schema demands");
  const TokenId token = sampler.sample(masked);
  take(token);
  return token;
}

} // namespace fh::language::schema
