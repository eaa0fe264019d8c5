// The calls of a language model: one sequence goes through `next`, and several through the batch entry.
#pragma once

#include "runtime/generate/token_entry.h"
#include "runtime/session/session.h"

#include <functional>

namespace fh::host {

/// The state has been changed by something else, so that no slot holds the tokens that it was fed.
struct StateLost : std::exception {};

/// A model with its state: a session, or a library's context. Both functions throw if they fail.
struct TokenConsumer {
  static TokenConsumer of(Session session) { return of(std::make_shared<Session>(std::move(session))); }
  static TokenConsumer of(const std::shared_ptr<Session>& shared);

  const fh_model* model;
  std::function<void(const fh_entry&, const Sizes&, const void* tokens, void* logits)> call;
  std::function<void(std::span<const fh_transfer>)> transfer;
};

struct Logits {
  std::span<const float> values;
  /// If only the likeliest tokens have a value, these are those tokens, in ascending order.
  TokenSpan tokens = {};
};

class LanguageModel {
public:
  explicit LanguageModel(TokenConsumer consumer);

  const fh_model& tables() const { return *consumer_.model; }
  const TokenEntry& next() const { return next_; }
  int64_t slot_count() const { return std::max<int64_t>(tables().slot_count, 1); }
  /// One call takes at most this many tokens, of which one sequence may have `next().max_count`.
  int64_t max_rows() const { return std::max(next_.max_count, slot_count()); }

  /// Some tokens for a slot that holds `past` already.
  struct Feed {
    int64_t slot;
    int64_t past;
    TokenSpan tokens;
  };
  /// Gives the logits that follow each feed, which last until the next call. No two may have the same slot.
  /// If `likeliest` is not 0, a result may hold only so many, which spares a GPU the copy of the rest.
  std::span<const Logits> feed(std::span<const Feed> feeds, int64_t likeliest = 0);

  bool takes_drafts() const { return draft_ != nullptr; }
  /// Gives the logits that follow each token of the feed, which last until the next call.
  std::span<const Logits> feed_draft(const Feed& feed);

  void transfer(std::span<const fh_transfer> transfers) const {
    if (!transfers.empty()) consumer_.transfer(transfers);
  }

private:
  void set(std::string_view size, int64_t value, int64_t row = 0);
  void set_sizes_of(const Feed& feed, int64_t row);
  void feed_alone(const Feed& feed, int64_t likeliest);
  void feed_together(std::span<const Feed> feeds);

  TokenConsumer consumer_;
  TokenEntry next_;
  const fh_entry* top_k_head_; // may be null
  const fh_entry* batch_;      // null with one slot
  const fh_entry* draft_;      // may be null
  Sizes sizes_;
  Tokens tokens_;
  std::vector<float> values_;
  std::vector<Logits> results_;
};

} // namespace fh::host
