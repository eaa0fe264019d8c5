// Training: a forecaster that maps each column's history to its future with one matrix, shared by the
// columns. The settings name the columns; the library scales them, and adds the entries for `train` and
// `predict`.
//
//   fhc build examples/linear_forecast.cpp --config examples/linear-etth1.toml -o linear
//   ./linear train --data ETTh1.csv --out linear.safetensors
#include <fh/fh.h>

namespace {

using namespace fh;

constexpr void linear_forecast(Model& m, const Series& series) {
  add_forecasting(m, series, [&](const Window& window) {
    // The history becomes [batch, targets, history]. Its mean is taken out, since the level of a series
    // drifts.
    const Tensor past = swap_axes(slice(window.past, 2, 0, series.targets), 1, 2);
    const Tensor level = mean(past, -1, keep_axes);
    const int64_t quantiles = std::max<int64_t>(std::ssize(series.quantiles), 1);
    const Tensor change =
        nn::linear(m.root() / "linear", past - level, series.horizon * quantiles, {.bias = true});
    const Tensor future = swap_axes(unflatten(level + change, -1, {series.horizon, quantiles}), 1, 2);
    return Forecast{series.quantiles.empty() ? squeeze(future, -1) : future};
  });
}

static_assert(well_formed(linear_forecast, Series{}));

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { linear_forecast(m, read_series(m.settings())); });
}
