#include "runtime/generate/language_model.h"

#include <algorithm>
#include <numeric>

namespace fh::host {
namespace {

const fh_entry* added_entry(const fh_model& model, std::string_view name) {
  return find_named(table(model.entries, model.entry_count), name);
}

const fh_size* size_named(const fh_model& model, std::string_view name) {
  return find_named(table(model.sizes, model.size_count), name);
}

} // namespace

TokenConsumer TokenConsumer::of(const std::shared_ptr<Session>& shared) {
  return {&shared->model(),
          [shared](const fh_entry& entry, const Sizes& sizes, const void* tokens, void* logits) {
            shared->call(entry, sizes, {&tokens, 1}, {&logits, 1});
          },
          [shared](std::span<const fh_transfer> transfers) { shared->transfer_state(transfers); }};
}

LanguageModel::LanguageModel(TokenConsumer consumer)
    : consumer_(std::move(consumer)), next_(TokenEntry::next_of(tables())),
      top_k_head_(added_entry(tables(), top_k_head_entry)), batch_(added_entry(tables(), batch::entry)),
      draft_(added_entry(tables(), draft_entry)) {}

/// This does nothing for a size that the model lacks, which happens when no kernel reads it.
void LanguageModel::set(std::string_view size, int64_t value, int64_t row) {
  if (const fh_size* found = size_named(tables(), size))
    sizes_[(row * tables().size_count) + (found - tables().sizes)] = value;
}

void LanguageModel::set_sizes_of(const Feed& feed, int64_t row) {
  int64_t* own = &sizes_[row * tables().size_count];
  own[next_.count_size] = std::ssize(feed.tokens);
  if (next_.past_size) own[*next_.past_size] = feed.past;
  if (tables().slot_count > 0) set(slot_size, feed.slot, row);
}

std::span<const Logits> LanguageModel::feed(std::span<const Feed> feeds, int64_t likeliest) {
  results_.assign(feeds.size(), {});
  values_.resize(std::max<size_t>(values_.size(), feeds.size() * next_.vocabulary));
  if (feeds.size() == 1)
    feed_alone(feeds[0], likeliest);
  else
    feed_together(feeds);
  return results_;
}

std::span<const Logits> LanguageModel::feed_draft(const Feed& feed) {
  values_.resize(std::max<size_t>(values_.size(), feed.tokens.size() * next_.vocabulary));
  sizes_.assign(tables().size_count, 0);
  set_sizes_of(feed, 0);
  consumer_.call(*draft_, sizes_, feed.tokens.data(), values_.data());
  results_.resize(feed.tokens.size());
  for (size_t row = 0; row < results_.size(); ++row)
    results_[row] = {std::span(values_).subspan(row * next_.vocabulary, next_.vocabulary)};
  return results_;
}

void LanguageModel::feed_alone(const Feed& feed, int64_t likeliest) {
  sizes_.assign(tables().size_count, 0);
  set_sizes_of(feed, 0);
  if (top_k_head_ == nullptr || likeliest == 0 || likeliest > size_named(tables(), top_k_head_size)->max) {
    consumer_.call(*next_.entry, sizes_, feed.tokens.data(), values_.data());
    results_[0] = {std::span(values_).first(next_.vocabulary)};
    return;
  }
  struct Listed {
    float token, logit;
  };
  std::vector<Listed> list(likeliest);
  set(top_k_head_size, likeliest);
  consumer_.call(*top_k_head_, sizes_, feed.tokens.data(), list.data());
  std::ranges::sort(list, {}, &Listed::token);
  tokens_.clear();
  for (const Listed& one : list) {
    values_[tokens_.size()] = one.logit;
    tokens_.push_back(static_cast<language::TokenId>(one.token));
  }
  results_[0] = {std::span(values_).first(likeliest), tokens_};
}

void LanguageModel::feed_together(std::span<const Feed> feeds) {
  std::vector<size_t> order(feeds.size());
  std::iota(order.begin(), order.end(), 0);
  const auto longer = std::ranges::partition(order, [&](size_t i) { return feeds[i].tokens.size() == 1; });
  const int64_t rows = std::transform_reduce(feeds.begin(), feeds.end(), int64_t{0}, std::plus(),
                                             [](const Feed& one) { return std::ssize(one.tokens); });

  sizes_.assign((1 + feeds.size()) * tables().size_count, 0);
  for (int64_t row = 0; row <= std::ssize(feeds); ++row) {
    set(batch::rows, rows, row);
    set(batch::sequences, std::ssize(feeds), row);
    set(batch::singles, longer.begin() - order.begin(), row);
  }
  tokens_.clear();
  for (int64_t number = 0; number < std::ssize(feeds); ++number) {
    const Feed& own = feeds[order[number]];
    const int64_t row = 1 + number;
    set_sizes_of(own, row);
    set(batch::sequence, number, row);
    set(batch::first_row, std::ssize(tokens_), row);
    fh_message message;
    throw_unless_ok(fh_check_sizes(&tables(), next_.entry, &sizes_[row * tables().size_count], &message),
                    message);
    tokens_.insert(tokens_.end(), own.tokens.begin(), own.tokens.end());
    results_[order[number]] = {std::span(values_).subspan(number * next_.vocabulary, next_.vocabulary)};
  }
  consumer_.call(*batch_, sizes_, tokens_.data(), values_.data());
}

} // namespace fh::host
