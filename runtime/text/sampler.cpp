// Sampling with a temperature, top-k, top-p (nucleus sampling) and min-p. For example, if the probabilities
// are 0.5, 0.3 and 0.2, a top-p of 0.7 keeps the first two tokens, and draws them in the ratio 5 to 3.
#include "runtime/text/sampler.h"

#include "runtime/text/logit_scans.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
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
    throw Error("cannot sample from " + std::to_string(logits.size()) + " logits; there must be from 1 to " +
                std::to_string(max_vocabulary_size));
  const float greatest = greatest_logit(logits);
  if (greatest == -INFINITY) throw Error("every logit is -infinity");
  if (std::isfinite(greatest)) return std::ranges::find(logits, greatest) - logits.begin();
  const auto bad =
      std::ranges::find_if(logits, [](float logit) { return std::isnan(logit) || logit == INFINITY; });
  throw Error("the logit of token " + std::to_string(token_at(tokens, bad - logits.begin())) + " is " +
              (std::isnan(*bad) ? "NaN" : "+infinity"));
}

struct Candidate {
  float logit;
  std::size_t id;
  std::uint64_t weight = 0;
};

constexpr auto likelier = [](const auto& a, const auto& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.id < b.id);
};

std::uint64_t total_weight(auto begin, auto end) {
  return std::accumulate(begin, end, std::uint64_t{0},
                         [](std::uint64_t sum, const auto& candidate) { return sum + candidate.weight; });
}

/// Keeps the fewest likeliest candidates that have this much weight. It finds the last of them by halving, as
/// quickselect does, so nothing is sorted.
void keep_nucleus(std::vector<Candidate>& candidates, std::uint64_t missing) {
  std::vector<Candidate> scratch = candidates;
  auto begin = scratch.begin();
  auto end = scratch.end();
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
  std::erase_if(candidates, [&](const Candidate& candidate) { return likelier(*begin, candidate); });
}

/// Gives the place of the weight in which `point` lies, and leaves the point relative to that weight.
/// Rounding may put it past the end, and then the last weight above 0 takes it.
std::size_t place_of_point(const auto& weights, double& point) {
  std::size_t last = weights.size() - 1;
  while (last > 0 && weights[last] == 0) --last;
  std::size_t place = 0;
  for (; place < last && point >= weights[place]; ++place) point -= weights[place];
  return place;
}

} // namespace

Sampler::Sampler(const SamplingOptions& options) : options_(options), random_state_(options.seed) {
  require_option(options.temperature >= 0 && std::isfinite(options.temperature),
                 "the temperature must be finite and at least 0", options.temperature);
  require_option(options.top_k >= 0, "top-k must be at least 0", static_cast<double>(options.top_k));
  require_option(options.top_p > 0 && options.top_p <= 1, "top-p must be above 0 and at most 1",
                 options.top_p);
  require_option(options.min_p >= 0 && options.min_p <= 1, "min-p must be from 0 to 1", options.min_p);
}

TokenId Sampler::sample(std::span<const float> logits, std::span<const TokenId> tokens) {
  const std::size_t best = first_greatest(logits, tokens);
  if (options_.temperature == 0) return token_at(tokens, best);
  const bool is_cut = options_.top_k > 0 || options_.top_p < 1;
  return token_at(tokens,
                  is_cut ? draw_from_likeliest(logits, logits[best]) : draw_from_all(logits, logits[best]));
}

/// Gives the least logit that has a weight of e^least_exponent, and is not negligible.
float Sampler::floor_for(float greatest, double least_exponent) const {
  const double exact =
      std::max<double>(greatest + (std::max(least_exponent, negligible_exponent) * options_.temperature),
                       std::numeric_limits<float>::lowest());
  const auto rounded = static_cast<float>(exact);
  return rounded < exact ? std::nextafter(rounded, INFINITY) : rounded;
}

std::size_t Sampler::draw_from_all(std::span<const float> logits, float greatest) {
  const SoftmaxWeights weights{greatest, options_.temperature, floor_for(greatest, std::log(options_.min_p))};
  const std::vector<double> sums = weights.block_sums(logits);
  double point = next_uniform(random_state_) * std::accumulate(sums.begin(), sums.end(), 0.0);
  const std::size_t first = place_of_point(sums, point) * SoftmaxWeights::block_size;
  return first + place_of_point(weights.of_block(logits.subspan(first)), point);
}

std::size_t Sampler::draw_from_likeliest(std::span<const float> logits, float greatest) {
  const float least = floor_for(greatest, negligible_exponent);
  std::vector<Candidate> candidates;
  std::optional<double> total;
  if (options_.top_k > 0) {
    for (const std::size_t id : greatest_places(logits, options_.top_k, least))
      candidates.push_back({logits[id], id});
    std::ranges::sort(candidates, {}, &Candidate::id);
  } else {
    // Tokens that each have less than (1 - p) / count of all weight cannot together reach into the nucleus.
    const std::vector<double> sums = SoftmaxWeights{greatest, options_.temperature, least}.block_sums(logits);
    total = std::accumulate(sums.begin(), sums.end(), 0.0);
    const float floor = floor_for(
        greatest,
        std::min(std::log(*total * (1 - options_.top_p) / static_cast<double>(logits.size())), 0.0));
    for (std::size_t id = 0; id < logits.size(); ++id)
      if (logits[id] >= floor) candidates.push_back({logits[id], id});
  }
  for (Candidate& candidate : candidates) {
    const double exponent = (static_cast<double>(candidate.logit) - greatest) / options_.temperature;
    candidate.weight = static_cast<std::uint64_t>(full_weight * std::exp(exponent));
  }

  const auto weight = [&] { return total_weight(candidates.begin(), candidates.end()); };
  if (options_.top_p < 1) {
    const double all = total ? *total * full_weight : static_cast<double>(weight());
    keep_nucleus(candidates, static_cast<std::uint64_t>(std::ceil(options_.top_p * all)));
  }
  const float floor = floor_for(greatest, std::log(options_.min_p));
  std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.logit < floor; });

  const std::uint64_t kept = weight();
  auto point =
      std::min(static_cast<std::uint64_t>(next_uniform(random_state_) * static_cast<double>(kept)), kept - 1);
  auto candidate = candidates.begin();
  for (; point >= candidate->weight; ++candidate) point -= candidate->weight;
  return candidate->id;
}

} // namespace fh::language
