#include "runtime/speech/window_decoder.h"

#include "runtime/text/sampler.h"

#include <algorithm>
#include <cmath>

namespace fh::speech {
namespace {

constexpr float ruled_out = -std::numeric_limits<float>::infinity();

void rule_out(std::span<float> logits, int64_t first, int64_t end) {
  end = std::min(end, std::ssize(logits));
  std::fill(logits.begin() + std::min(first, end), logits.begin() + end, ruled_out);
}

double log_sum_exp(std::span<const float> logits) {
  // Most of a vocabulary is too unlikely to change the sum, and is spared its exponential.
  constexpr float negligible = 16;
  const float greatest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits)
    if (logit > greatest - negligible) sum += std::exp(logit - greatest);
  return greatest + std::log(sum);
}

} // namespace

std::span<float> WindowDecoder::feed(int64_t past, host::TokenSpan tokens) {
  while (!tokens.empty()) {
    const host::LanguageModel::Feed chunk{
        0, past, tokens.first(std::min(std::ssize(tokens), model_.next().max_count))};
    const std::span<const float> logits = model_.feed({&chunk, 1})[0].values;
    logits_.assign(logits.begin(), logits.end());
    past += std::ssize(chunk.tokens);
    tokens = tokens.subspan(chunk.tokens.size());
  }
  return logits_;
}

WindowDecoder::Opening WindowDecoder::open() {
  const std::span<const float> logits = feed(0, {&tokens_.start, 1});
  const auto likeliest = std::ranges::max_element(
      tokens_.languages, {}, [&](const auto& language) { return logits[language.second]; });
  return {std::exp(logits[tokens_.no_speech()] - log_sum_exp(logits)),
          tokens_.languages.empty() ? "en" : likeliest->first};
}

/// These are the rules that Whisper was trained under.
void WindowDecoder::keep_timestamps_in_order(host::TokenSpan so_far, std::span<float> logits) const {
  const TokenId first = tokens_.first_timestamp();
  const int64_t all = std::ssize(logits);
  rule_out(logits, tokens_.no_timestamps, first);
  if (so_far.empty()) {
    rule_out(logits, 0, first);
    return rule_out(logits, first + tokens_.max_first_timestamp + 1, all);
  }
  const bool follows_timestamp = tokens_.is_timestamp(so_far.back());
  const bool has_closed = follows_timestamp && so_far.size() > 1 && !tokens_.is_timestamp(so_far.end()[-2]);
  if (has_closed) rule_out(logits, 0, tokens_.end);
  if (follows_timestamp && !has_closed) rule_out(logits, first, all);
  // The next segment may begin where the last one ended, but none may be empty.
  rule_out(logits, first, std::ranges::max(so_far) + (has_closed ? 0 : 1));
  // A boundary's probability is spread over many nearby times, so they count together.
  if (log_sum_exp(logits.subspan(first)) > std::ranges::max(logits.first(first))) rule_out(logits, 0, first);
}

Hypothesis WindowDecoder::sample(const host::Tokens& prompt, bool has_timestamps, double temperature) {
  language::Sampler sampler({.temperature = temperature});
  // Without a prompt, the start token is fed again for the logits that follow it.
  std::span<float> logits = prompt.empty() ? feed(0, {&tokens_.start, 1}) : feed(1, prompt);
  Hypothesis result;
  double total = 0;
  for (int64_t past = 1 + std::ssize(prompt);; ++past) {
    for (const TokenId token : tokens_.suppressed) logits[token] = ruled_out;
    if (result.tokens.empty())
      for (const TokenId token : tokens_.suppressed_at_start) logits[token] = ruled_out;
    if (has_timestamps) keep_timestamps_in_order(result.tokens, logits);
    const TokenId token = sampler.sample(logits);
    total += logits[token] - log_sum_exp(logits);
    result.mean_log_probability = total / static_cast<double>(result.tokens.size() + 1);
    result.has_ended = token == tokens_.end;
    if (!result.has_ended) result.tokens.push_back(token);
    if (result.has_ended || past + 1 >= model_.next().context) return result;
    logits = feed(past, {&token, 1});
  }
}

Hypothesis WindowDecoder::decode(const host::Tokens& prompt, bool has_timestamps) {
  Hypothesis greedy = sample(prompt, has_timestamps, 0);
  if (greedy.has_ended) return greedy;
  for (const double temperature : {0.2, 0.4, 0.6, 0.8})
    if (Hypothesis other = sample(prompt, has_timestamps, temperature); other.has_ended) return other;
  return greedy;
}

} // namespace fh::speech
