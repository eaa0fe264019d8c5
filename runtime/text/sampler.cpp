// Sampling with a temperature, top-k and top-p (nucleus sampling). For example, if the probabilities are 0.5,
// 0.3 and 0.2, a top-p of 0.7 keeps the first two tokens, and draws them in the ratio 5 to 3.
#include "runtime/text/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <sstream>
#include <string>

namespace fh::language {
namespace {

// The likeliest token's weight. Weights are integers, so their sums are exact in whatever order a
// standard library's selection leaves them, and those of a whole vocabulary fit in 64 bits.
constexpr double full_weight = 0x1p40;
static_assert(full_weight * max_vocabulary_size < 0x1p63);

// A token this far below the likeliest, after the temperature, has no weight.
constexpr double negligible_exponent = -28;

/// SplitMix64, as a fraction in [0, 1).
double next_uniform(std::uint64_t& state) {
  std::uint64_t bits = state += 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
  return static_cast<double>((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

void require_option(bool valid, const char* rule, double value) {
  if (valid) return;
  std::ostringstream message;
  message << rule << ", not " << value;
  throw Error(message.str());
}

TokenId token_at(std::span<const TokenId> tokens, std::size_t place) {
  return tokens.empty() ? static_cast<TokenId>(place) : tokens[place];
}

std::size_t first_greatest(std::span<const float> logits, std::span<const TokenId> tokens) {
  if (logits.empty() || logits.size() > max_vocabulary_size)
    throw Error("cannot sample from " + std::to_string(logits.size()) + " logits");
  std::size_t best = 0;
  float greatest = -INFINITY;
  for (std::size_t id = 0; id < logits.size(); ++id) {
    if (logits[id] <= greatest) continue; // NaN goes on to the error below.
    if (!std::isfinite(logits[id]))
      throw Error("the logit of token " + std::to_string(token_at(tokens, id)) + " is " +
                  (std::isnan(logits[id]) ? "NaN" : "+infinity"));
    best = id;
    greatest = logits[id];
  }
  if (std::isinf(greatest)) throw Error("every logit is -infinity");
  return best;
}

constexpr auto likelier = [](const auto& a, const auto& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.id < b.id);
};

std::uint64_t total_weight(auto begin, auto end) {
  return std::accumulate(begin, end, std::uint64_t{0},
                         [](std::uint64_t sum, const auto& candidate) { return sum + candidate.weight; });
}

} // namespace

Sampler::Sampler(const SamplingOptions& options) : options_(options), random_state_(options.seed) {
  require_option(options.temperature >= 0 && std::isfinite(options.temperature),
                 "the temperature must be finite and at least 0", options.temperature);
  require_option(options.top_k >= 0, "top-k must be at least 0", static_cast<double>(options.top_k));
  require_option(options.top_p > 0 && options.top_p <= 1, "top-p must be above 0 and at most 1",
                 options.top_p);
}

TokenId Sampler::sample(std::span<const float> logits, std::span<const TokenId> tokens) {
  const std::size_t best = first_greatest(logits, tokens);
  if (options_.temperature == 0) return token_at(tokens, best);
  gather(logits, logits[best]);
  if (options_.top_p < 1) keep_nucleus();
  return token_at(tokens, draw());
}

// Leaves the top k tokens that have any weight, in the order of their ids.
void Sampler::gather(std::span<const float> logits, float greatest) {
  const double floor = std::max<double>(greatest + negligible_exponent * options_.temperature,
                                        std::numeric_limits<float>::lowest());
  candidates_.clear();
  for (std::size_t id = 0; id < logits.size(); ++id)
    if (logits[id] >= floor) candidates_.push_back({logits[id], static_cast<TokenId>(id), 0});

  if (options_.top_k > 0 && options_.top_k < std::ssize(candidates_)) {
    scratch_.resize(options_.top_k);
    std::ranges::partial_sort_copy(candidates_, scratch_, likelier);
    std::erase_if(candidates_,
                  [&](const Candidate& candidate) { return likelier(scratch_.back(), candidate); });
  }
  for (Candidate& candidate : candidates_) {
    const double exponent = (static_cast<double>(candidate.logit) - greatest) / options_.temperature;
    candidate.weight = static_cast<std::uint64_t>(full_weight * std::exp(exponent));
  }
}

// Finds the last token of the nucleus by halving, as quickselect does, so nothing is sorted.
void Sampler::keep_nucleus() {
  scratch_ = candidates_;
  auto begin = scratch_.begin();
  auto end = scratch_.end();
  auto missing =
      static_cast<std::uint64_t>(std::ceil(options_.top_p * static_cast<double>(total_weight(begin, end))));
  while (end - begin > 1) {
    const auto middle = begin + (end - begin) / 2;
    std::nth_element(begin, middle, end, likelier);
    const std::uint64_t upper_half = total_weight(begin, middle);
    if (upper_half >= missing) {
      end = middle;
    } else {
      missing -= upper_half;
      begin = middle;
    }
  }
  std::erase_if(candidates_, [&](const Candidate& candidate) { return likelier(*begin, candidate); });
}

TokenId Sampler::draw() {
  const std::uint64_t total = total_weight(candidates_.begin(), candidates_.end());
  auto point = std::min(static_cast<std::uint64_t>(next_uniform(random_state_) * static_cast<double>(total)),
                        total - 1);
  auto candidate = candidates_.begin();
  for (; point >= candidate->weight; ++candidate) point -= candidate->weight;
  return candidate->id;
}

} // namespace fh::language
