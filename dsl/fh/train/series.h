// What every forecaster shares: the columns that the `data.*` settings name, their scaling, and the entries
// that the `train` and `predict` commands call. The model itself maps a scaled Window to a scaled Forecast.
#pragma once

#include "fh/train/training.h"

namespace fh {

/// Describes the columns that have one role, such as those that are known in advance.
struct Columns {
  int64_t numbers = 0;
  List<int64_t> categories = {}; ///< how many values each categorical column has

  constexpr int64_t count() const { return numbers + std::ssize(categories); }
};

struct Series {
  int64_t history = 4;
  int64_t horizon = 2;
  int64_t targets = 1;
  Columns observed = {};       ///< known up to the present
  Columns known = {};          ///< known in advance
  Columns statics = {};        ///< the same throughout a series
  List<double> quantiles = {}; ///< without any, the loss is the squared error
  DType dtype = f32;
  Training training = {};
  bool is_trained = true; ///< if not, there is no entry but `predict`, and parameters are packed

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

inline Columns read_columns(Settings& s, const Text& role) {
  Columns columns{std::ssize(s.elements(text("data.", role)))};
  for (const Text& element : s.elements(text("data.", role, "_categories"))) {
    const Text key = text("data.categories.", s.string(element));
    const int64_t given = std::ssize(s.elements(key));
    require(given > 0, "the categorical column '", s.string(element), "' needs the setting '", key,
            "': its number of values, or a list of its labels");
    columns.categories.push_back(s.has(key) ? s.size(key) : given);
  }
  return columns;
}

} // namespace detail

inline Series read_series(Settings& s) {
  require(!s.elements("data.targets").empty(),
          "the setting 'data.targets' must name the columns to forecast; give it with --config");
  Series series{.history = s.size("data.history"),
                .horizon = s.size("data.horizon"),
                .targets = std::ssize(s.elements("data.targets")),
                .observed = detail::read_columns(s, "observed"),
                .known = detail::read_columns(s, "known"),
                .statics = detail::read_columns(s, "static"),
                .dtype = s.float_type("dtype", f32),
                .training = read_training(s),
                .is_trained = s.flag("training", !s.is_quantized())};
  require(series.dtype == widened(series.dtype), "a forecaster's 'dtype' must be f32 or f64, but is ",
          series.dtype);
  for (const Text& key : s.elements("data.quantiles")) {
    const double below = series.quantiles.empty() ? 0 : series.quantiles.back();
    require(s.real(key) > below && s.real(key) < 1,
            "the setting 'data.quantiles' must ascend between 0 and 1, but has ", s.string(key));
    series.quantiles.push_back(s.real(key));
  }
  return series;
}

/// Holds the mean and deviation of each column of an input, as frozen parameters that `train` fits.
struct Scaling {
  Tensor mean;
  Tensor deviation;

  constexpr Tensor scaled(const Tensor& raw) const { return (raw - mean) / deviation; }
};

constexpr Scaling scaling(const Scope& root, const Text& input, int64_t columns, DType dtype) {
  const Scope scope = root / "scaling" / input;
  const Scaling result{scope.parameter("mean", {columns}, Fill::constant(0), dtype),
                       scope.parameter("deviation", {columns}, Fill::constant(1), dtype)};
  scope.freeze();
  return result;
}

constexpr Scaling past_scaling(const Scope& root, const Series& series) {
  return scaling(root, "past", series.targets + series.observed.numbers, series.dtype);
}

constexpr Scaling target_scaling(const Scope& root, const Series& series) {
  const Scaling past = past_scaling(root, series);
  return {slice(past.mean, 0, 0, series.targets), slice(past.deviation, 0, 0, series.targets)};
}

/// Converts a scaled forecast [..., row shape...] to the units of the data.
constexpr Tensor unscaled(const Scope& root, const Tensor& forecast, const Series& series) {
  const Scaling by = target_scaling(root, series);
  if (series.quantiles.empty()) return (forecast * by.deviation) + by.mean;
  return (forecast * unsqueeze(by.deviation, -1)) + unsqueeze(by.mean, -1);
}

namespace detail {

constexpr Window window_of(const Scope& root, const Pass& pass, const Series& series) {
  const auto numbers = [&](const Text& name, const Shape& leading, int64_t columns) {
    if (columns == 0) return Tensor();
    const Tensor raw = pass.entry.input(name, series.dtype, joined(leading, {columns}));
    return scaling(root, name, columns, series.dtype).scaled(raw);
  };
  const auto categories = [&](const Text& name, const Shape& leading, const Columns& columns) {
    if (columns.categories.empty()) return Tensor();
    return pass.entry.input(name, i32, joined(leading, {Dim(columns.categories.size())}));
  };
  const Shape past = {pass.batch, series.history};
  const Shape throughout = {pass.batch, series.history + series.horizon};
  const Shape once = {pass.batch};
  return {numbers("past", past, series.targets + series.observed.numbers),
          numbers("known", throughout, series.known.numbers),
          numbers("static", once, series.statics.numbers),
          categories("past_categories", past, series.observed),
          categories("known_categories", throughout, series.known),
          categories("static_categories", once, series.statics),
          pass.dropout,
          pass};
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

} // namespace detail

/// Adds `predict` and the entries of training. `forecast_of(window)` returns a Forecast.
template <typename Forecaster>
constexpr void add_forecasting(Model& m, const Series& series, Forecaster forecast_of,
                               Site site = Site::current()) {
  const Attribution here(m.declarations().graph.helper, site);
  if (series.is_trained) m.widen_parameters();
  const Pass predict{m.entry("predict"), m.dim("batch", {.max = series.training.batch})};
  const Forecast forecast = forecast_of(detail::window_of(m.root(), predict, series));
  const bool from_each_step = detail::is_from_each_step(forecast.prediction, predict.batch, series);
  const auto latest = [&](const Tensor& prediction) {
    return from_each_step ? at(prediction, 1, -1) : prediction;
  };
  predict.entry.output("prediction", unscaled(m.root(), latest(forecast.prediction), series));
  for (const Output& output : forecast.outputs) predict.entry.output(output.name, output.value);
  if (!series.is_trained) return;

  add_training(m, series.training, [&](const Pass& pass) {
    const Window window = detail::window_of(m.root(), pass, series);
    Tensor prediction = forecast_of(window).prediction;
    Tensor target =
        target_scaling(m.root(), series)
            .scaled(pass.entry.input("target", series.dtype, {pass.batch, series.horizon, series.targets}));
    if (pass.is_evaluation)
      prediction = latest(prediction);
    else if (from_each_step)
      target = detail::targets_of_each_step(window.past, target, series);
    return series.quantiles.empty() ? mse(prediction, target)
                                    : quantile_loss(prediction, target, series.quantiles);
  });
}

} // namespace fh
