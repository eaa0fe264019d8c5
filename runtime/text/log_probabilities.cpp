#include "runtime/text/log_probabilities.h"

#include "runtime/text/logit_scans.h"

#include <cmath>
#include <limits>
#include <numeric>

namespace fh::language {

LogProbabilities log_probabilities(std::span<const float> logits, TokenId chosen, std::int64_t likeliest) {
  const float greatest = greatest_logit(logits);
  const std::vector<double> sums = SoftmaxWeights{greatest, 1, greatest - 40}.block_sums(logits);
  const double shift = greatest + std::log(std::accumulate(sums.begin(), sums.end(), 0.0));
  const auto entry = [&](std::size_t token) {
    return LogProbabilities::Entry{static_cast<TokenId>(token), static_cast<float>(logits[token] - shift)};
  };
  LogProbabilities result{entry(chosen), {}};
  for (const std::size_t token : greatest_places(logits, likeliest, std::numeric_limits<float>::lowest()))
    result.likeliest.push_back(entry(token));
  return result;
}

} // namespace fh::language
