#include "runtime/generate/scheduler.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace fh::host {
namespace {

/// While several sequences run on a CPU, a step has no more rows than this, so that a long prompt delays the
/// others' tokens only by so much. Longer chunks are hardly faster.
constexpr int64_t shared_rows = 192;
/// A prompt waits for another that is being read if it can then reuse this many more tokens.
constexpr int64_t tokens_worth_waiting = 32;

PrefixCache::Prompt prompt_of(const Sequence& sequence) {
  return {sequence.tokens, sequence.cache_scope, sequence.may_reuse};
}

} // namespace

Scheduler::Scheduler(TokenConsumer consumer, int64_t snapshots)
    : model_(std::move(consumer)), cache_(model_, snapshots) {}

// One sequence's bad tokens must not fail the call that it shares with others.
void Scheduler::require_valid(TokenSpan tokens) const {
  for (const language::TokenId token : tokens)
    if (token < 0 || token >= next().vocabulary)
      throw std::runtime_error("the token " + std::to_string(token) + " is outside the model's 0.." +
                               std::to_string(next().vocabulary - 1));
}

void Scheduler::add(Sequence& sequence) {
  if (sequence.tokens.empty() || std::ssize(sequence.tokens) > next().context)
    throw std::logic_error("a sequence is empty, or longer than the context");
  require_valid(sequence.tokens);
  waiting_.push_back(&sequence);
  sequence.is_scheduled = true;
}

void Scheduler::remove(Sequence& sequence) {
  std::erase(waiting_, &sequence);
  std::erase_if(running_, [&](const Running& one) { return one.sequence == &sequence; });
  sequence.is_scheduled = false;
}

int64_t Scheduler::unfed(const Running& one) const {
  return std::ssize(one.sequence->tokens) - std::ssize(cache_.tokens_in(one.slot));
}

/// Requests that arrive together often begin alike, and the choices of one request are the same prompt.
bool Scheduler::gains_by_waiting(const Sequence& sequence) const {
  if (!sequence.may_reuse) return false;
  const int64_t reusable = cache_.reusable(prompt_of(sequence));
  return std::ranges::any_of(running_, [&](const Running& other) {
    if (other.sequence->cache_scope != sequence.cache_scope || unfed(other) == 1) return false;
    int64_t common =
        std::ranges::mismatch(sequence.tokens, other.sequence->tokens).in1 - sequence.tokens.begin();
    if (next().reach == 0) common -= common % PrefixCache::snapshot_interval;
    return common >= std::max(reusable, std::ssize(cache_.tokens_in(other.slot))) + tokens_worth_waiting;
  });
}

void Scheduler::admit() {
  std::vector<int64_t> free(slot_count());
  std::iota(free.begin(), free.end(), 0);
  for (const Running& one : running_) std::erase(free, one.slot);
  // Only as many as there are free slots are considered, so that a long queue costs nothing.
  size_t place = 0;
  for (size_t considered = std::min(free.size(), waiting_.size()); considered > 0; --considered) {
    Sequence& sequence = *waiting_[place];
    if (gains_by_waiting(sequence)) {
      ++place;
      continue;
    }
    const int64_t slot = cache_.choose_slot(prompt_of(sequence), free);
    std::erase(free, slot);
    waiting_.erase(waiting_.begin() + static_cast<ptrdiff_t>(place));
    running_.push_back({&sequence, slot});
    cache_.load(slot, prompt_of(sequence));
    sequence.reused_tokens = std::ssize(cache_.tokens_in(slot));
  }
}

// Every decoding sequence gets its row. Half of the rest goes to the oldest prompt, so that none starves, and
// all else to those that are nearest to their first token.
std::vector<int64_t> Scheduler::share_rows() const {
  std::vector<int64_t> counts(running_.size());
  std::vector<size_t> reading;
  for (size_t i = 0; i < running_.size(); ++i) {
    if (unfed(running_[i]) == 1)
      counts[i] = 1;
    else
      reading.push_back(i);
  }
  if (reading.empty()) return counts;

  const int64_t decoding = std::ssize(running_) - std::ssize(reading);
  int64_t left = model_.max_rows() - decoding;
  if (running_.size() > 1 && model_.tables().device == nullptr)
    left = std::min(left, std::max(shared_rows - decoding, shared_rows / 2));
  const auto give = [&](size_t i, int64_t most) {
    const int64_t wanted =
        std::min({unfed(running_[i]), next().max_count, cache_.until_snapshot(running_[i].slot)});
    const int64_t more = std::min(wanted - counts[i], most);
    counts[i] += more;
    left -= more;
  };
  give(reading.front(), (left + 1) / 2);
  std::ranges::sort(reading, {}, [&](size_t i) { return std::pair(unfed(running_[i]) - counts[i], i); });
  for (const size_t i : reading) give(i, left);
  return counts;
}

void Scheduler::feed() {
  // A sequence may have replaced its tokens, and a slot may have lost them.
  for (const Running& one : running_) {
    const TokenSpan held = cache_.tokens_in(one.slot);
    if (held.empty() || unfed(one) < 1 ||
        !std::ranges::equal(held, TokenSpan(one.sequence->tokens).first(held.size())))
      cache_.load(one.slot, prompt_of(*one.sequence));
  }
  admit();
  const bool decodes_alone = running_.size() == 1 && unfed(running_[0]) == 1;
  if (decodes_alone && feed_with_guesses(running_[0])) return;

  const auto began = std::chrono::steady_clock::now();
  const std::vector<int64_t> counts = share_rows();
  std::vector<Running> fed;
  std::vector<LanguageModel::Feed> feeds;
  for (size_t i = 0; i < running_.size(); ++i) {
    if (counts[i] == 0) continue;
    const Running& one = fed.emplace_back(running_[i]);
    const int64_t past = std::ssize(cache_.tokens_in(one.slot));
    feeds.push_back({one.slot, past, TokenSpan(one.sequence->tokens).subspan(past, counts[i])});
  }
  const std::span<const Logits> logits = model_.feed(feeds, fed.front().sequence->needed_logits());
  for (const LanguageModel::Feed& one : feeds) {
    cache_.extend(one.slot, one.tokens);
    fed_tokens_ += std::ssize(one.tokens);
  }
  for (size_t i = 0; i < fed.size(); ++i)
    if (unfed(fed[i]) == 0) advance(fed[i], logits[i]);
  if (decodes_alone) budget_.note_plain_step(std::chrono::steady_clock::now() - began);
}

/// Returns false, and does nothing, if there is no guess to try.
bool Scheduler::feed_with_guesses(Running one) {
  const Sequence& sequence = *one.sequence;
  if (!sequence.may_be_guessed || !model_.takes_drafts() || !budget_.allows_guessing()) return false;
  const auto began = std::chrono::steady_clock::now();
  const int64_t known = std::ssize(sequence.tokens);
  // Most of a ring's reach is left for the next prompt, which may need to step back too.
  const int64_t most = std::min({next().max_count - 1, next().context - known, next().reach / 2});
  const TokenSpan draft = look_up_draft(sequence.tokens, most);
  if (draft.empty()) return false;
  Tokens fed = {sequence.tokens.back()};
  fed.insert(fed.end(), draft.begin(), draft.end());

  const std::span<const Logits> logits = model_.feed_draft({one.slot, known - 1, fed});
  cache_.extend(one.slot, fed);
  int64_t kept = 0;
  const auto follows_draft = [&] {
    return sequence.is_scheduled && kept < std::ssize(fed) && std::ssize(sequence.tokens) == known + kept &&
           sequence.tokens.back() == fed[kept];
  };
  while (follows_draft()) advance(one, logits[kept++]);
  cache_.retract(one.slot, std::ssize(fed) - kept);
  fed_tokens_ += kept;
  budget_.note_guessing_step(std::chrono::steady_clock::now() - began, kept);
  return true;
}

void Scheduler::advance(const Running& one, const Logits& logits) {
  Sequence& sequence = *one.sequence;
  try {
    if (sequence.advance(logits)) return require_valid(sequence.tokens);
  } catch (const std::exception&) {
    sequence.failure = std::current_exception();
  }
  remove(sequence);
}

void Scheduler::step() {
  try {
    if (!is_idle()) feed();
  } catch (const StateLost&) {
    cache_.forget();
  } catch (const std::exception&) {
    cache_.forget();
    for (const Running& one : std::exchange(running_, {})) {
      one.sequence->failure = std::current_exception();
      one.sequence->is_scheduled = false;
    }
  }
}

void Scheduler::run(Sequence& sequence) {
  add(sequence);
  while (sequence.is_scheduled) step();
  if (sequence.failure) std::rethrow_exception(sequence.failure);
}

} // namespace fh::host
