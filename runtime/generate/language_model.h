// The protocol by which the commands drive any language model. docs/dsl.md describes it.
#pragma once

#include "runtime/session/session.h"
#include "runtime/text/token.h"

#include <functional>

namespace fh::host {

using Tokens = std::vector<language::TokenId>;

/// An entry from `tokens` i32[N] to `logits` f32[vocabulary] or f32[N, vocabulary].
struct TokenEntry {
  /// These throw, saying what is amiss, if the model does not keep to the protocol.
  static TokenEntry next_of(const fh_model& model);
  static TokenEntry logits_of(const fh_model& model);

  const fh_entry* entry = nullptr;
  int64_t count_size = 0; // indices into the model's sizes
  std::optional<int64_t> past_size;
  int64_t max_count = 0;
  int64_t vocabulary = 0;
  int64_t context = INT64_MAX;
  /// `past` may go back to 0, or by this many tokens from the furthest that it has been.
  int64_t reach = INT64_MAX;
};

/// A model with its state: a session, or a library's context. Both functions throw if they fail.
struct TokenConsumer {
  const fh_model* model;
  /// Gives false, and makes no call, if something else has used the state since the last. The tokens must
  /// then be fed again from the first.
  std::function<bool(const fh_entry&, const Sizes&, const void* tokens, void* logits)> call;
  std::function<void()> reset_state;
};

/// Feeds tokens to `next`, and remembers which of them the state holds.
class LanguageModel {
public:
  explicit LanguageModel(TokenConsumer consumer);
  explicit LanguageModel(Session session);

  const TokenEntry& next() const { return next_; }
  int64_t room() const { return next_.context - std::ssize(seen_); }

  /// Allows the results from now on to hold only the `count` greatest logits, which spares a GPU the copy of
  /// the rest. 0 asks for all.
  void keep_likeliest(int64_t count);
  /// The tokens that the last result's logits belong to, in ascending order. It is empty if the result has
  /// the logits of all tokens.
  std::span<const language::TokenId> kept_tokens() const { return kept_tokens_; }

  /// The logits that follow `tokens`, which is not empty. Feeds only what lies past the longest prefix
  /// that the state holds. The result lasts until the next call.
  std::span<const float> predict(std::span<const language::TokenId> tokens);
  /// Feeds further tokens, and gives the logits that follow them.
  std::span<const float> append(std::span<const language::TokenId> tokens);
  /// Forgets all but the first `count` tokens.
  void rewind(size_t count);

private:
  bool call_top_k_head(std::span<const language::TokenId> tokens);

  TokenConsumer consumer_;
  TokenEntry next_;
  Sizes sizes_;
  Tokens seen_;
  size_t fed_ = 0;      ///< how many of them the state holds; all, unless a call has failed
  size_t furthest_ = 0; ///< the most that the state has held since it last started from the first token
  std::vector<float> logits_;
  const fh_entry* top_k_head_; // may be null
  Tokens kept_tokens_;
};

} // namespace fh::host
