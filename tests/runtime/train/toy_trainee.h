// Models that train, with tables and code written by hand.
#pragma once

#include "runtime/settings/settings.h"
#include "tests/runtime/cli/toy_program.h"

#include <functional>

namespace fh::test {

/// Forecasts 2 rows of one target from 3 rows of it and of one observed column, by a linear map of the scaled
/// values. It trains `weight` f32[2, 6] by SGD with momentum, on batches of up to 4.
fh_model linear_forecaster();
/// The same on batches of exactly 4.
fh_model fixed_batch_forecaster();
/// Also takes the category `known_categories` i32[B, 5, 1], and gives as its two quantiles the last value
/// less and plus the category of the row forecast.
fh_model quantile_forecaster();

/// A language model of 256 tokens that trains `bigram` on `tokens` i32[B, 8].
fh_model bigram_trainee();

/// Called in each training step of a forecaster, with its number. What it returns is added to the loss.
extern std::function<float(int64_t step)> toy_disturbance;

class ToyTrainee : public ToyProgram {
public:
  ToyTrainee(const fh_model& model, std::string_view toml);
  ToyTrainee(const ToyTrainee&) = delete;
  ToyTrainee& operator=(const ToyTrainee&) = delete;
  ~ToyTrainee() { toy_disturbance = nullptr; }

  /// As if built again with these settings laid over the others.
  void configure(std::string_view toml);

  /// `train` on the file "data", into NAME.safetensors.
  Arguments train(const std::string& name, const Arguments& more = {}) const;
  /// `predict` on the file "data", from NAME.safetensors.
  Arguments predict(const std::string& name, const Arguments& more = {}) const;
  std::string contents(const std::string& file) const { return read_file(path(file)); }
  /// The checkpoint, the metrics and the plot of the loss.
  std::vector<std::string> files_of(const std::string& name) const;

private:
  io::Settings settings_;
  std::vector<fh_setting> options_;
  std::vector<fh_built_setting> built_;
};

/// Trains on 120 hours of a noisy wave.
class ToyForecaster : public ToyTrainee {
public:
  explicit ToyForecaster(const fh_model& model = linear_forecaster());

  /// The header "when,y,x", and the rows.
  static std::vector<std::string> lines();
  void write_data(const std::vector<std::string>& rows) const;
};

/// The number after the first `label` in `text`.
double figure_after(const std::string& text, const std::string& label);

} // namespace fh::test
