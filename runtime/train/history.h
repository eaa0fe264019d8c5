#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace fh::training {

/// The figures of every step so far. Steps count from 1.
struct History {
  static constexpr double absent = std::numeric_limits<double>::quiet_NaN();

  struct Step {
    double loss = absent;
    double rate = absent;
    double gradient_norm = absent;
    double validation_loss = absent; // after the step
  };

  int64_t size() const { return std::ssize(steps); }

  struct Best {
    int64_t step = 0;
    double loss = 0;
    int64_t later_validations = 0;
  };
  /// The first step with the lowest validation loss.
  std::optional<Best> best() const;

  std::string csv() const;
  std::string svg() const;

  std::vector<Step> steps;
};

} // namespace fh::training
