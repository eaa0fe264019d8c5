#pragma once

#include "runtime/data/options.h"

namespace fh::training {

/// The settings under `train.` that the command reads.
struct RunSettings {
  explicit RunSettings(const Options& options);

  int64_t steps;
  uint64_t seed;
  int64_t patience;
  int64_t accumulate; ///< the batches in a step
  std::optional<int64_t> batch;
  std::optional<int64_t> validate_every;
  std::optional<int64_t> save_every;
};

/// The contents of the state through which a run changes the schedule that was compiled into its model. For
/// each field it says whether it is changed, and to what; see Schedule::after in dsl/fh/train/optimizers.h.
using ScheduleChanges = std::array<std::array<double, 2>, 4>;

/// A run that goes past `train.steps` stretches the schedule to its `last_step`, since it would otherwise
/// take its further steps at the final rate, which is often 0.
ScheduleChanges schedule_changes(const Options& options, int64_t last_step);

} // namespace fh::training
