#include "runtime/data/run_settings.h"

#include "runtime/data/csv_numbers.h"

namespace fh::training {
namespace {

constexpr int64_t default_steps = 1000;
constexpr int64_t max_steps = 100'000'000;
constexpr int64_t default_patience = 10;
constexpr int64_t max_accumulated_batches = 65'536;

double rate_of(const Options& options, const std::string& key) {
  const std::string text = options.text(key).value_or("");
  const std::optional<double> rate = io::parse_number(text);
  if (!rate || *rate < 0) refuse_setting(key, "must be a number of 0 or more, not " + io::excerpt(text));
  return *rate;
}

} // namespace

RunSettings::RunSettings(const Options& options)
    : steps(options.integer("train.steps", 0, max_steps).value_or(default_steps)),
      seed(options.integer("train.seed", 0).value_or(0)),
      patience(options.integer("train.patience", 0).value_or(default_patience)),
      accumulate(options.integer("train.accumulate", 1, max_accumulated_batches).value_or(1)),
      batch(options.integer("train.batch", 1)), validate_every(options.integer("train.validate_every", 1)),
      save_every(options.integer("train.save_every", 1)) {
  // Only the compiler acts on the precision.
  options.choice<int>("train.precision", {"f32", "bf16"});
}

ScheduleChanges schedule_changes(const Options& options, int64_t last_step) {
  ScheduleChanges changes{};
  auto& [peak, warmup, final_rate, steps] = changes;
  if (options.differs_from_build("train.rate")) peak = {1, rate_of(options, "train.rate")};
  if (options.differs_from_build("train.warmup"))
    warmup = {1, static_cast<double>(options.integer("train.warmup", 0, max_steps).value_or(0))};
  if (options.differs_from_build("train.final_rate")) final_rate = {1, rate_of(options, "train.final_rate")};
  const int64_t planned = RunSettings(options).steps;
  if (options.text("train.final_rate") &&
      (last_step > planned || final_rate[0] > 0 || options.differs_from_build("train.steps")))
    steps = {1, static_cast<double>(std::max(planned, last_step))};
  return changes;
}

} // namespace fh::training
