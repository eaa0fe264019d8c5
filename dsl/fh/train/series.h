// What every forecaster shares: the columns that the `data.*` settings name, their scaling, and the entries
// that the `train` and `predict` commands call. The model itself maps a scaled Window to a scaled Forecast.
#pragma once

#include "fh/ops/sorting.h"
#include "fh/train/columns.h"
#include "fh/train/scaling.h"
#include "fh/train/training.h"

namespace fh {

struct Series {
  int64_t history = 4;
  int64_t horizon = 2;
  int64_t targets = 1;
  Columns observed = {};       ///< known up to the present
  Columns known = {};          ///< known in advance; calendar features are its last categories
  Columns statics = {};        ///< the same throughout a series
  List<double> quantiles = {}; ///< without any, the loss is the squared error
  DType dtype = f32;
  Training training = {};
  bool is_trained = true;     ///< if not, there is no entry but `predict`, and parameters are packed
  bool scales_windows = true; ///< if not, only statistics that are fitted to the training rows can scale them
  /// A model that forecasts from each step sets this, so that each step is scaled by the steps up to it.
  /// Without it such a model gets fitted statistics, since a whole window's would give its targets away.
  bool is_causal = false;

  /// The forecast for one row has the shape [targets], or [targets, quantiles].
  constexpr Shape row_shape() const {
    Shape shape = {targets};
    if (!quantiles.empty()) shape.push_back(quantiles.size());
    return shape;
  }
};

/// A window is a batch of inputs, with the numbers scaled. A tensor that would have no columns is not set.
struct Window {
  Tensor past;            ///< [batch, history, targets + observed]
  Tensor known;           ///< [batch, history + horizon, known]
  Tensor statics;         ///< [batch, statics]
  Tensor past_categories; ///< i32, and otherwise like the three above
  Tensor known_categories;
  Tensor static_categories;
  nn::Dropout dropout;
  std::optional<Pass> pass = {}; ///< is always set by `add_forecasting`
};

struct Output {
  Text name;
  Tensor value;
};

struct Forecast {
  /// This is [batch, horizon, row shape...]. A causal model may give [batch, history, horizon, row shape...],
  /// a forecast from each step: all are trained, and the last is the one that is evaluated and predicted.
  Tensor prediction;
  List<Output> outputs = {}; ///< what else `predict` returns
};

namespace detail {

/// Returns how many values a calendar feature has.
inline int64_t calendar_feature_count(const Text& name) {
  constexpr std::array<std::pair<std::string_view, int64_t>, 7> features{{{"minute", 60},
                                                                          {"hour", 24},
                                                                          {"weekday", 7},
                                                                          {"day", 31},
                                                                          {"week", 53},
                                                                          {"month", 12},
                                                                          {"quarter", 4}}};
  List<Text> names;
  for (const auto& [feature, count] : features) {
    if (feature == name.view()) return count;
    names.push_back(feature);
  }
  require(false, "the setting 'data.calendar' has '", name, "', which is not one of ", names);
  return 0;
}

} // namespace detail

inline Series read_series(Settings& s) {
  require(!s.elements("data.targets").empty(),
          "the setting 'data.targets' must name the columns to forecast; give it with --config");
  Series series{.history = s.size("data.history"),
                .horizon = s.size("data.horizon"),
                .targets = std::ssize(s.elements("data.targets")),
                .observed = detail::read_columns(s, "data.observed", "data.observed_categories"),
                .known = detail::read_columns(s, "data.known", "data.known_categories"),
                .statics = detail::read_columns(s, "data.static", "data.static_categories"),
                .dtype = s.float_type("dtype", f32),
                .training = read_training(s),
                .is_trained = s.flag("training", !s.is_quantized()),
                .scales_windows = s.string("data.scaling", "window") == "window"};
  require(series.dtype == widened(series.dtype), "a forecaster's 'dtype' must be f32 or f64, but is ",
          series.dtype);
  for (const Text& key : s.elements("data.calendar"))
    series.known.categories.push_back(detail::calendar_feature_count(s.string(key)));
  for (const Text& key : s.elements("data.quantiles")) {
    const double below = series.quantiles.empty() ? 0 : series.quantiles.back();
    require(s.real(key) > below && s.real(key) < 1,
            "the setting 'data.quantiles' must ascend between 0 and 1, but has ", s.string(key));
    series.quantiles.push_back(s.real(key));
  }
  return series;
}

/// Returns the fitted statistics of `past`. A model that asks for them is trained with them.
constexpr Scaling past_scaling(const Scope& root, const Series& series) {
  return scaling(root, "past", series.targets + series.observed.numbers, series.dtype);
}

/// Returns the scaling of each step of x [batch, steps, targets + observed], from that step and those before
/// it. With `streams` it goes on from the last call.
constexpr Scaling running_scaling(const Scope& root, const Tensor& x, Streams& streams,
                                  const Series& series) {
  if (!series.scales_windows) return past_scaling(root, series);
  const Scaling fitted = detail::scaling_parameters(root, "past", x.extent(2).value(), series.dtype);
  return detail::own_scaling(
      fitted, detail::running_statistics(root / "scaling" / "running", x, streams, series.history));
}

namespace detail {

/// Gives the targets' part of the scaling of `past`, in a shape that broadcasts against [batch, horizon,
/// targets], or against [batch, steps, horizon, targets] for forecasts from each step.
constexpr Scaling scaling_of_targets(const Scaling& past, const Series& series, bool from_each_step) {
  return past.viewed([&](const Tensor& statistic) {
    const Tensor of_targets = slice(statistic, -1, 0, series.targets);
    if (statistic.rank() == 1) return of_targets;
    return from_each_step ? unsqueeze(of_targets, 2) : slice(of_targets, 1, -1, statistic.extent(1));
  });
}

} // namespace detail

/// Returns the fitted statistics of the targets alone.
constexpr Scaling target_scaling(const Scope& root, const Series& series) {
  return detail::scaling_of_targets(past_scaling(root, series), series, false);
}

/// Converts a scaled forecast [batch, horizon, row shape...], or one from each step, to the units of the
/// data. Its quantiles are sorted, so that they never cross.
constexpr Tensor unscaled(const Tensor& forecast, const Scaling& past, const Series& series) {
  const bool from_each_step = forecast.rank() > 2 + std::ssize(series.row_shape());
  const Scaling by = detail::scaling_of_targets(past, series, from_each_step);
  if (series.quantiles.empty()) return by.unscaled(forecast);
  return by.viewed([](const Tensor& statistic) { return unsqueeze(statistic, -1); })
      .unscaled(series.quantiles.size() > 1 ? sort(forecast).values : forecast);
}

/// Does the same with the fitted statistics.
constexpr Tensor unscaled(const Scope& root, const Tensor& forecast, const Series& series) {
  return unscaled(forecast, past_scaling(root, series), series);
}

namespace detail {

constexpr Scaling scaling_of_past(const Scope& root, const Tensor& past, const Series& series) {
  if (Streams none; series.is_causal || !series.scales_windows)
    return running_scaling(root, past, none, series);
  const Scaling fitted = scaling_parameters(root, "past", past.extent(2).value(), series.dtype);
  return own_scaling(fitted, window_statistics(past));
}

constexpr Scaling scaling_of_known(const Scope& root, const Tensor& known, const Series& series) {
  const int64_t columns = known.extent(2).value();
  if (!series.scales_windows) return scaling(root, "known", columns, series.dtype);
  const Scaling fitted = scaling_parameters(root, "known", columns, series.dtype);
  // A column may be flat in the history and move in the horizon, as a price does before a sale. So its
  // deviation is widened until no value lies more than six of them from the mean.
  Statistics own = window_statistics(slice(known, 1, 0, series.history));
  own.deviation = maximum(own.deviation, max(abs(known - own.mean), 1, keep_axes) / 6);
  return own_scaling(fitted, own);
}

struct ScaledWindow {
  Window window;
  Tensor raw_past;
  Scaling past;
};

constexpr ScaledWindow window_of(const Scope& root, const Pass& pass, const Series& series) {
  const auto input = [&](const Text& name, DType dtype, const Shape& leading, int64_t columns) {
    return columns == 0 ? Tensor() : pass.entry.input(name, dtype, joined(leading, {columns}));
  };
  const Shape before = {pass.batch, series.history};
  const Shape throughout = {pass.batch, series.history + series.horizon};
  const Shape once = {pass.batch};

  const Tensor past = input("past", series.dtype, before, series.targets + series.observed.numbers);
  const Scaling by = scaling_of_past(root, past, series);
  Tensor known = input("known", series.dtype, throughout, series.known.numbers);
  if (known.is_set()) known = scaling_of_known(root, known, series).scaled(known);
  Tensor statics = input("static", series.dtype, once, series.statics.numbers);
  if (statics.is_set())
    statics = scaling(root, "static", series.statics.numbers, series.dtype).scaled(statics);
  return {{by.scaled(past), known, statics,
           input("past_categories", i32, before, std::ssize(series.observed.categories)),
           input("known_categories", i32, throughout, std::ssize(series.known.categories)),
           input("static_categories", i32, once, std::ssize(series.statics.categories)), pass.dropout, pass},
          past,
          by};
}

constexpr bool is_from_each_step(const Tensor& prediction, const Dim& batch, const Series& series) {
  const Shape shape = joined(Shape{batch, series.horizon}, series.row_shape());
  if (prediction.shape() == shape) return false;
  require(prediction.shape() == joined(Shape{batch, series.history, series.horizon}, series.row_shape()),
          "the forecast must have the shape ", shape, ", but is ", prediction.type());
  return true;
}

/// Returns the rows that follow each step of the history, as [batch, history, horizon, targets].
constexpr Tensor targets_of_each_step(const Tensor& past, const Tensor& target, const Series& series) {
  const Tensor rows = concat({slice(slice(past, 2, 0, series.targets), 1, 1, series.history), target}, 1);
  return swap_axes(windows(rows, 1, series.horizon), 2, 3);
}

/// `is_fitted` is the field of the Scaling. Where it is false the statistics are each window's own, which can
/// be poor, so the loss is made robust to them.
constexpr Tensor forecast_loss(Tensor prediction, Tensor target, const Tensor& is_fitted,
                               const Series& series) {
  if (!is_fitted.is_set())
    return series.quantiles.empty() ? mse(prediction, target)
                                    : quantile_loss(prediction, target, series.quantiles);

  // The statistics of the first steps rest on too few values, so forecasts from those are left out.
  Tensor weight = constant(target.graph(), 1, target.dtype());
  if (const int64_t skipped = series.history / 4; target.rank() == 4) {
    const double rest = static_cast<double>(series.history) / static_cast<double>(series.history - skipped);
    weight = where(is_fitted, weight, where(positions(target, 1) < skipped, 0, weight * rest));
  }
  if (!series.quantiles.empty())
    return quantile_loss(prediction * unsqueeze(weight, -1), target * weight, series.quantiles);

  // A jump after a calm history is thousands of its deviations, and its square would drown all other windows.
  // So past ten deviations the loss grows in a straight line, as Huber's does.
  const Tensor limit = where(is_fitted, infinity, constant(target.graph(), 10, target.dtype()));
  const Tensor error = prediction - target;
  const Tensor bounded = clamp(error, -limit, limit);
  return mean(weight * bounded * ((2 * error) - bounded));
}

} // namespace detail

/// Adds `predict` and the entries of training. `forecast_of(window)` returns a Forecast.
template <typename Forecaster>
constexpr void add_forecasting(Model& m, const Series& series, Forecaster forecast_of,
                               Site site = Site::current()) {
  const Attribution here(m.declarations().graph.helper, site);
  if (series.is_trained) m.widen_parameters();
  const Pass predict{m.entry("predict"), m.dim("batch", {.max = series.training.batch})};
  const detail::ScaledWindow asked = detail::window_of(m.root(), predict, series);
  const Forecast forecast = forecast_of(asked.window);
  const bool from_each_step = detail::is_from_each_step(forecast.prediction, predict.batch, series);
  if (from_each_step && !series.is_causal) past_scaling(m.root(), series);
  const auto latest = [&](const Tensor& prediction) {
    return from_each_step ? at(prediction, 1, -1) : prediction;
  };
  predict.entry.output("prediction", unscaled(latest(forecast.prediction), asked.past, series));
  for (const Output& output : forecast.outputs) predict.entry.output(output.name, output.value);
  if (!series.is_trained) return;

  add_training(m, series.training, [&](const Pass& pass) {
    const detail::ScaledWindow shown = detail::window_of(m.root(), pass, series);
    Tensor prediction = forecast_of(shown.window).prediction;
    Tensor target = pass.entry.input("target", series.dtype, {pass.batch, series.horizon, series.targets});
    const bool scores_each_step = from_each_step && !pass.is_evaluation;
    if (scores_each_step)
      target = detail::targets_of_each_step(shown.raw_past, target, series);
    else
      prediction = latest(prediction);
    const Scaling by = detail::scaling_of_targets(shown.past, series, scores_each_step);
    return detail::forecast_loss(prediction, by.scaled(target), by.is_fitted, series);
  });
}

} // namespace fh
