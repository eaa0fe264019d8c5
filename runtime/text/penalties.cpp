#include "runtime/text/penalties.h"

#include "runtime/text/error.h"

#include <cmath>

namespace fh::language {

void require_valid(const PenaltyOptions& options) {
  const auto require_within = [](const std::string& name, double value, int limit) {
    if (std::isnan(value) || std::abs(value) > limit)
      throw Error(name + " must be from -" + std::to_string(limit) + " to " + std::to_string(limit));
  };
  require_within("the presence penalty", options.presence, 2);
  require_within("the frequency penalty", options.frequency, 2);
  for (const auto& [token, bias] : options.biases) require_within("a logit's bias", bias, 100);
  if (std::isnan(options.repetition) || options.repetition < 0.01 || options.repetition > 100)
    throw Error("the repetition penalty must be from 0.01 to 100");
}

Penalties::Penalties(PenaltyOptions options, std::span<const TokenId> prompt) : options_(std::move(options)) {
  if (options_.repetition != 1)
    for (const TokenId token : prompt) counts_.emplace(token, 0);
}

bool Penalties::is_active() const {
  return options_.repetition != 1 || options_.presence != 0 || options_.frequency != 0 ||
         !options_.biases.empty();
}

void Penalties::count(TokenId token) {
  if (is_active()) ++counts_[token];
}

std::span<const float> Penalties::applied_to(std::span<const float> logits) const {
  if (!is_active()) return logits;
  // The copy belongs to the thread, so that a server's many replies do not each keep one.
  thread_local std::vector<float> changed;
  changed.assign(logits.begin(), logits.end());
  const auto repetition = static_cast<float>(options_.repetition);
  for (const auto& [token, count] : counts_) {
    float& logit = changed.at(token);
    logit = logit > 0 ? logit / repetition : logit * repetition;
    if (count > 0)
      logit -= static_cast<float>(options_.presence + (static_cast<double>(count) * options_.frequency));
  }
  for (const auto& [token, bias] : options_.biases) changed.at(token) += static_cast<float>(bias);
  return changed;
}

} // namespace fh::language
