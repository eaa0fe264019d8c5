#include "runtime/train/fit_scaling.h"

#include "runtime/support/reals.h"

#include <algorithm>
#include <cmath>

namespace fh::training {
namespace {

constexpr const char* past_deviation = "scaling.past.deviation";

const fh_parameter* find_parameter(const fh_model& model, std::string_view name) {
  for (const fh_parameter& parameter : host::parameters_of(model))
    if (name == parameter.tensor.name) return &parameter;
  return nullptr;
}

/// Gives nothing if there is no such tensor of floats.
std::vector<double> stored_values(const io::Checkpoint* start, const std::string& name) {
  const io::TensorView* tensor = start != nullptr ? start->find(name) : nullptr;
  const std::optional<fh_dtype> dtype = tensor != nullptr ? io::find_dtype(tensor->type) : std::nullopt;
  if (!dtype || !io::is_real(*dtype)) return {};
  std::vector<double> values(io::element_count(tensor->shape));
  io::convert_reals(start->read(*tensor), *dtype, std::as_writable_bytes(std::span(values)), FH_F64);
  return values;
}

ScalingMode choose_mode(const fh_model& model, const Options& options, const io::Checkpoint* start) {
  std::optional<ScalingMode> mode = scaling_mode_of(options);
  if (!mode && start != nullptr) mode = scaling_mode_of(Options(io::recorded_settings(*start)));
  if (const std::vector<double> stored = stored_values(start, past_deviation); !stored.empty()) {
    if (stored[0] == 0) return ScalingMode::window;
    return mode == ScalingMode::none ? ScalingMode::none : ScalingMode::standard;
  }
  const fh_parameter* deviation = find_parameter(model, past_deviation);
  return mode.value_or(deviation != nullptr && deviation->center == 0 ? ScalingMode::window
                                                                      : ScalingMode::standard);
}

/// Gives the means and the deviations.
std::array<std::vector<double>, 2> statistics_of(std::span<const Spread> columns, ScalingMode mode) {
  std::vector<double> means(columns.size(), 0),
      deviations(columns.size(), mode == ScalingMode::window ? 0 : 1);
  for (size_t i = 0; i < columns.size() && mode == ScalingMode::standard; ++i) {
    means[i] = columns[i].mean();
    deviations[i] = columns[i].deviation();
  }
  return {means, deviations};
}

/// Replaces the statistics of the columns that they would scale far from a mean of 0 and a deviation of 1.
int64_t refit(std::vector<double>& means, std::vector<double>& deviations, std::span<const Spread> columns) {
  constexpr double leeway = 3;
  if (means.size() != columns.size() || deviations.size() != columns.size()) return 0;
  int64_t count = 0;
  for (size_t i = 0; i < columns.size(); ++i) {
    const double ratio = columns[i].is_constant() ? 1 : columns[i].deviation() / deviations[i];
    if (std::abs(columns[i].mean() - means[i]) <= leeway * deviations[i] && ratio <= leeway &&
        ratio >= 1 / leeway)
      continue;
    means[i] = columns[i].mean();
    deviations[i] = columns[i].deviation();
    ++count;
  }
  return count;
}

/// A window's deviation comes from squares. Were they infinite, every value would scale to 0, and the run
/// would learn nothing while its loss stayed finite.
void require_finite_squares(const fh_parameter* deviation, std::span<const Spread> columns) {
  if (deviation == nullptr || deviation->tensor.dtype == FH_F64) return;
  if (std::ranges::any_of(columns, [](const Spread& column) { return column.deviation() > 1e18; }))
    throw std::runtime_error("a column's deviation is over the limit of 1e18 for scaling by windows; use a "
                             R"(larger unit, or data.scaling = "standard")");
}

} // namespace

FittedScaling fit_scaling(const fh_model& model, const Options& options, const Dataset& data,
                          const io::Checkpoint* start, bool resumes, const Note& note) {
  const ScalingMode mode = choose_mode(model, options, start);
  FittedScaling fitted;
  for (const auto& [input, columns] : data.spreads()) {
    const std::string mean_name = "scaling." + input + ".mean",
                      deviation_name = "scaling." + input + ".deviation";
    const auto is_declared = [&](const std::string& name) { return find_parameter(model, name) != nullptr; };
    if (!is_declared(mean_name) && !is_declared(deviation_name)) continue;
    if (input == "past") fitted.mode = mode;
    const bool is_static = mode == ScalingMode::window && input != "past" && input != "known";
    const ScalingMode own_mode = is_static ? ScalingMode::standard : mode;
    if (own_mode == ScalingMode::window)
      require_finite_squares(find_parameter(model, deviation_name), columns);

    std::vector<double> means = stored_values(start, mean_name),
                        deviations = stored_values(start, deviation_name);
    const auto [new_means, new_deviations] = statistics_of(columns, own_mode);
    if (means.empty()) fitted.values[mean_name] = new_means;
    if (deviations.empty()) fitted.values[deviation_name] = new_deviations;
    if (own_mode != ScalingMode::standard || resumes) continue;
    if (const int64_t count = refit(means, deviations, columns); count > 0) {
      note("the weights' scaling does not suit " + counted(count, "column") + " of '" + input +
           "' in this data, and is fitted again");
      fitted.values.insert({{mean_name, means}, {deviation_name, deviations}});
    }
  }
  return fitted;
}

} // namespace fh::training
