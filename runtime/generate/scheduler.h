// Continuous batching, with prefill in chunks. Each step is one call of the model. It gives every sequence
// that is decoding one token, and shares the rest of its rows among those that still have a prompt to read. A
// sequence joins as soon as a slot is free, and leaves as soon as it ends.
//
// Only one thread may use a scheduler. On a CPU, a sequence's logits do not depend on how it is batched.
#pragma once

#include "runtime/generate/prefix_cache.h"
#include "runtime/generate/speculation.h"

#include <deque>

namespace fh::host {

/// A text that the model is to continue.
class Sequence {
public:
  virtual ~Sequence() = default;

  /// Gets the logits that follow `tokens`. To go on, it adds to those or replaces them, and returns true.
  virtual bool advance(const Logits& logits) = 0;
  /// Says how many of the greatest logits `advance` needs, or 0 for all.
  virtual int64_t needed_logits() const { return 0; }

  Tokens tokens;
  std::string cache_scope; ///< Sequences reuse each other's prefixes only within one scope.
  bool may_reuse = true;
  bool may_be_guessed = false; ///< It allows speculative decoding, while the sequence runs alone.

  // The scheduler sets these.
  bool is_scheduled = false;
  std::exception_ptr failure; ///< If it is set, this is why the sequence ended.
  int64_t reused_tokens = 0;  ///< It counts the tokens of its prompt that the prefix cache had.
};

class Scheduler {
public:
  static constexpr int64_t usual_snapshots = 8;

  /// Each slot keeps at most `snapshots` of a recurrent model's state.
  explicit Scheduler(TokenConsumer consumer, int64_t snapshots = usual_snapshots);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  const TokenEntry& next() const { return model_.next(); }
  int64_t slot_count() const { return model_.slot_count(); }
  int64_t running_count() const { return std::ssize(running_); }
  bool is_idle() const { return running_.empty() && waiting_.empty(); }
  /// Counts the tokens that the model has been fed, without wrong guesses.
  int64_t fed_tokens() const { return fed_tokens_; }

  /// The sequence must live until it has ended or is removed. Throws if the model cannot take its tokens.
  void add(Sequence& sequence);
  /// Frees the sequence's slot, if it is still scheduled.
  void remove(Sequence& sequence);

  /// Never throws: an error ends the sequences that it concerns, as their `failure`.
  void step();
  /// Adds the sequence and steps until it has ended. Throws its failure.
  void run(Sequence& sequence);

private:
  struct Running {
    Sequence* sequence;
    int64_t slot;
  };

  void require_valid(TokenSpan tokens) const;
  int64_t unfed(const Running& one) const;
  bool gains_by_waiting(const Sequence& sequence) const;
  void admit();
  std::vector<int64_t> share_rows() const;
  void feed();
  bool feed_with_guesses(Running one);
  void advance(const Running& one, const Logits& logits);

  LanguageModel model_;
  PrefixCache cache_;
  std::deque<Sequence*> waiting_;
  std::vector<Running> running_; ///< They are in the order of their arrival.
  GuessingBudget budget_;
  int64_t fed_tokens_ = 0;
};

} // namespace fh::host
