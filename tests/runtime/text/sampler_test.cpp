#include "runtime/text/log_probabilities.h"
#include "runtime/text/sampler.h"
#include "tests/runtime/text/support.h"
#include "tests/support/catch.h"

#include <cmath>
#include <set>

using namespace fh::test;
using namespace fh::language;

namespace {

Ids draws(const SamplingOptions& options, const std::vector<float>& logits, std::size_t count) {
  Sampler sampler(options);
  Ids ids(count);
  for (TokenId& id : ids) id = sampler.sample(logits);
  return ids;
}

/// Draws from the probabilities .1, .4, .2 and .3. Each count must be within four standard deviations
/// of its share of `weights`.
void check_shares(const SamplingOptions& options, const std::array<double, 4>& weights) {
  constexpr double count = 40'000;
  const Ids ids = draws(options, {std::log(.1F), std::log(.4F), std::log(.2F), std::log(.3F)}, count);
  for (TokenId id = 0; id < 4; ++id) {
    const double share = weights[id] / (weights[0] + weights[1] + weights[2] + weights[3]);
    const auto drawn = static_cast<double>(std::count(ids.begin(), ids.end(), id));
    CHECK(std::abs(drawn - share * count) <= 4 * std::sqrt(count * share * (1 - share)));
  }
}

std::set<TokenId> reachable(const SamplingOptions& options, const std::vector<float>& logits) {
  const Ids ids = draws(options, logits, 200);
  return {ids.begin(), ids.end()};
}

TEST_CASE("log-probabilities are those of an exact softmax") {
  std::vector<float> logits(1003);
  for (size_t token = 0; token < logits.size(); ++token)
    logits[token] = token % 97 == 0 ? -INFINITY : 9 * std::sin(static_cast<float>(token % 500));
  double total = 0;
  for (const float logit : logits) total += std::exp(double{logit});
  const LogProbabilities result = log_probabilities(logits, 5, 3);
  CHECK(std::abs(result.chosen.logprob - (logits[5] - std::log(total))) < 2e-6);
  // The sine of 366 is nearest to 1, and then that of 322. Equal logits come in the order of their tokens.
  REQUIRE(result.likeliest.size() == 3);
  CHECK(result.likeliest[0].token == 366);
  CHECK(result.likeliest[1].token == 866);
  CHECK(result.likeliest[2].token == 322);
}

TEST_CASE("min-p and a nucleus draw from a large vocabulary in proportion") {
  // Three tokens in different blocks have 0.4, 0.2 and 0.1, and the others share the remaining 0.3.
  std::vector<float> logits(3003, std::log(0.0001F));
  logits[2999] = std::log(0.4F);
  logits[7] = std::log(0.2F);
  logits[300] = std::log(0.1F);
  const auto [options, share] =
      GENERATE(std::pair(SamplingOptions{}, 0.4), std::pair(SamplingOptions{.min_p = 0.2}, 4.0 / 7),
               std::pair(SamplingOptions{.top_p = 0.55}, 4.0 / 6),
               std::pair(SamplingOptions{.top_p = 0.65, .min_p = 0.3}, 4.0 / 6));
  Sampler sampler(options);
  int count = 0;
  for (int draw = 0; draw < 5000; ++draw) count += sampler.sample(logits) == 2999 ? 1 : 0;
  CHECK(std::abs((count / 5000.0) - share) < 0.025);
}

} // namespace

TEST_CASE("temperature 0 takes the first greatest logit") {
  CHECK(draws({.temperature = 0}, {-3, -1, -INFINITY, -1}, 2) == Ids{1, 1});
}

TEST_CASE("temperature, top-k and top-p shape the distribution, in that order") {
  check_shares({}, {1, 4, 2, 3});
  check_shares({.temperature = 0.5}, {1, 16, 4, 9});
  check_shares({.top_k = 2}, {0, 4, 0, 3});
  check_shares({.top_k = 100}, {1, 4, 2, 3});
  check_shares({.top_p = 0.75}, {0, 4, 2, 3});
  check_shares({.top_p = 1e-300}, {0, 1, 0, 0});
  check_shares({.temperature = 0.5, .top_p = 0.75}, {0, 16, 0, 9});
  check_shares({.top_k = 3, .top_p = 0.75}, {0, 4, 0, 3});
}

TEST_CASE("ties at a cut go to the lower ids") {
  CHECK(reachable({.top_k = 2}, {0, 0, 0, 0}) == std::set{0, 1});
  CHECK(reachable({.top_p = 0.75}, {0, 0, 0, 0}) == std::set{0, 1, 2});
}

TEST_CASE("extreme logits and temperatures stay exact") {
  CHECK(reachable({.temperature = 1e-320}, {3e38F, -3e38F, 2e38F}) == std::set{0});
  CHECK(reachable({.temperature = 1e308}, {3e38F, -INFINITY, -3e38F}) == std::set{0, 2});
}

TEST_CASE("the nucleus of a large vocabulary is exact") {
  std::vector<float> logits(151'936, 0);
  logits[7] = logits[90'000] = logits[151'935] = std::log(151'933.F); // a quarter each
  CHECK(reachable({.top_p = 0.7}, logits) == std::set{7, 90'000, 151'935});
}

TEST_CASE("a seed gives the same tokens everywhere") {
  // Of 256 equal tokens, a draw is the top byte of SplitMix64's output. From the seed 0 its outputs
  // are e220a839..., 6e789e6a... and 06c45d18....
  const std::vector<float> flat(256, 0);
  CHECK(draws({.seed = 0}, flat, 3) == Ids{0xE2, 0x6E, 0x06});
  CHECK(draws({.seed = 1}, flat, 3) != draws({.seed = 0}, flat, 3));
}

TEST_CASE("logits that give no distribution are an error") {
  const SamplingOptions options{.temperature = GENERATE(0.0, 1.0)};
  CHECK_THROWS_WITH(draws(options, {5, NAN, 1}, 1), "the logit of token 1 is NaN");
  CHECK_THROWS_WITH(draws(options, {INFINITY, 1}, 1), "the logit of token 0 is +infinity");
  CHECK_THROWS_WITH(draws(options, {-INFINITY}, 1), "every logit is -infinity");
  CHECK_THROWS_WITH(draws(options, {}, 1), contains("0 logits"));
}

TEST_CASE("options out of range are refused") {
  for (const double bad : {-0.5, double{NAN}, double{INFINITY}})
    CHECK_THROWS_WITH(Sampler({.temperature = bad}), contains("temperature"));
  for (const double bad : {0.0, 1.5, double{NAN}})
    CHECK_THROWS_WITH(Sampler({.top_p = bad}), contains("top-p"));
  CHECK_THROWS_WITH(Sampler({.top_k = -1}), "top-k must be at least 0, not -1");
}
