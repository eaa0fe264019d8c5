#include "runtime/train/forecast.h"

#include "runtime/support/reals.h"
#include "runtime/train/chart.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace fh::training {
namespace {

constexpr size_t max_charts = 12;

std::string label_of(double quantile) { return "p" + io::rounded_text(100 * quantile, 6); }

struct Season {
  std::string name;
  int64_t length;
};

/// Lists the seasons for naive baselines. A season must be a whole number of steps, more than one, and no
/// longer than `longest`.
std::vector<Season> seasons_of(const SeriesFile& file, int64_t longest) {
  std::vector<Season> seasons;
  if (file.clock.unit == io::Clock::Unit::month) seasons = {{"last year", 12}};
  if (file.clock.unit == io::Clock::Unit::microsecond)
    seasons = {{"last day", io::Clock::day}, {"last week", 7 * io::Clock::day}};
  std::erase_if(seasons, [&](const Season& season) {
    return season.length <= file.step || season.length > longest || season.length % file.step != 0;
  });
  return seasons;
}

/// The seasonal naive forecast: the value a whole number of seasons earlier, before the forecast begins. If
/// none was measured, it is the last value.
double seasonal_value(const SeriesData::Window& window, int64_t ahead, size_t target, int64_t season) {
  const std::vector<Series::Row>& rows = window.series->rows;
  const int64_t time = rows[window.origin + ahead].time;
  const int64_t nearest = (time - rows[window.origin].time) / season + 1;
  constexpr int64_t tries = 8;
  for (int64_t back = nearest; back < nearest + tries; ++back) {
    const auto found = std::ranges::lower_bound(rows, time - back * season, std::less(), &Series::Row::time);
    if (found->time == time - back * season && found->measured)
      return window.series->value(found - rows.begin(), target);
  }
  return window.series->value(window.origin - 1, target);
}

} // namespace

void Forecasts::check(const fh_model& model, const fh_entry& entry, const SeriesLayout& layout) {
  io::Shape wanted{layout.horizon, static_cast<int64_t>(layout.targets)};
  if (!layout.quantiles.empty()) wanted.push_back(std::ssize(layout.quantiles));
  const fh_tensor* output = host::find_named(host::outputs_of(entry), "prediction");
  if (output != nullptr && output->rank > 0 && io::is_real(host::dtype_of(*output))) {
    const io::Shape shape = host::shape_of(*output, host::largest_sizes(model, entry));
    if (std::ranges::equal(std::span(shape).subspan(1), wanted)) return;
  }
  throw std::runtime_error("entry '" + std::string(entry.name) +
                           "' must have the output 'prediction', with floats of the shape " +
                           io::shape_text(wanted) + " for each window");
}

Forecasts::Forecasts(const SeriesData& data, Part part, const host::Tensor& prediction)
    : data_(data), layout_(data.layout()), windows_(data.windows(part)), prediction_(prediction),
      is_test_(part == Part::test) {
  const std::vector<double>& quantiles = layout_.quantiles;
  if (quantiles.empty()) return;
  quantiles_ = quantiles.size();
  median_ = std::ranges::min_element(quantiles, std::less(), [](double q) { return std::abs(q - 0.5); }) -
            quantiles.begin();
}

double Forecasts::value(size_t window, int64_t ahead, size_t target, size_t quantile) const {
  const size_t index =
      ((window * layout_.horizon + ahead) * layout_.targets + target) * quantiles_ + quantile;
  return io::load_real(prediction_.bytes, prediction_.dtype, index);
}

std::string Forecasts::csv_header() const {
  std::string header = layout_.id ? io::csv_text(*layout_.id) + "," : "";
  header += layout_.time.empty() ? "row" : io::csv_text(layout_.time[0]);
  if (is_test_) header += ",ahead";
  for (const SeriesLayout::Column& target : std::span(layout_.columns).first(layout_.targets)) {
    if (layout_.quantiles.empty()) header += "," + io::csv_text(target.name);
    for (const double quantile : layout_.quantiles)
      header += "," + io::csv_text(target.name + "_" + label_of(quantile));
    if (is_test_) header += "," + io::csv_text(target.name + "_actual");
  }
  return header + "\n";
}

std::string Forecasts::csv_row(size_t window, int64_t ahead) const {
  const auto [series, origin] = windows_[window];
  std::string row = layout_.id ? io::csv_text(series->id) + "," : "";
  row += data_.file().clock.text(data_.time_of(*series, origin + ahead));
  if (is_test_) row += "," + std::to_string(ahead + 1);
  for (size_t target = 0; target < layout_.targets; ++target) {
    for (size_t quantile = 0; quantile < quantiles_; ++quantile)
      row += "," + io::real_text(value(window, ahead, target, quantile), prediction_.dtype);
    if (is_test_) row += "," + io::real_text(series->value(origin + ahead, target));
  }
  return row + "\n";
}

void Forecasts::write_csv(const std::function<void(std::string_view)>& write) const {
  write(csv_header());
  for (size_t window = 0; window < windows_.size(); ++window) {
    std::string rows;
    for (int64_t ahead = 0; ahead < layout_.horizon; ++ahead) rows += csv_row(window, ahead);
    write(rows);
  }
}

std::string Forecasts::svg() const {
  const auto chart_of = [&](size_t window, size_t target) {
    const Series& series = *windows_[window].series;
    const int64_t origin = windows_[window].origin;
    const auto curve = [&](size_t quantile) {
      std::vector<Point> points(layout_.horizon);
      for (int64_t ahead = 0; ahead < layout_.horizon; ++ahead)
        points[ahead] = {static_cast<double>(ahead), value(window, ahead, target, quantile)};
      return points;
    };
    Chart chart{.title = layout_.columns[target].name + (layout_.id ? " of " + series.id : ""),
                .x_title = layout_.time.empty() ? "row" : layout_.time[0],
                .lines = {{"actual"}},
                .x_label = [this, &series, origin](int64_t x) {
                  return data_.file().clock.text(data_.time_of(series, std::max<int64_t>(origin + x, 0)));
                }};
    for (int64_t row = origin - layout_.history; row < std::min(origin + layout_.horizon, series.end); ++row)
      chart.lines[0].points.push_back({static_cast<double>(row - origin), series.value(row, target)});
    chart.lines.push_back({"forecast", Ink::blue, curve(median_)});
    if (quantiles_ > 1) {
      const auto [low, high] = std::ranges::minmax_element(layout_.quantiles);
      const auto first = layout_.quantiles.begin();
      chart.lines.push_back(
          {label_of(*low) + " to " + label_of(*high), Ink::blue, curve(low - first), curve(high - first)});
    }
    return chart;
  };

  std::vector<Chart> charts;
  for (size_t window = 0; window < windows_.size(); ++window) {
    if (window + 1 < windows_.size() && windows_[window + 1].series == windows_[window].series) continue;
    for (size_t target = 0; target < layout_.targets && charts.size() < max_charts; ++target)
      charts.push_back(chart_of(window, target));
  }
  return draw_svg(charts);
}

/// Gives the mean squared error, the mean absolute error, and then the pinball loss of each quantile.
std::vector<double> Forecasts::errors_of(const Forecaster& forecaster) const {
  std::vector<double> sums(2 + layout_.quantiles.size());
  const auto add = [&](size_t window, int64_t ahead, size_t target) {
    const double actual = windows_[window].series->value(windows_[window].origin + ahead, target);
    for (size_t i = 0; i < quantiles_; ++i) {
      const double error = (actual - forecaster(window, ahead, target, i)) / data_.scale(target).deviation;
      if (i == median_) {
        sums[0] += error * error;
        sums[1] += std::abs(error);
      }
      if (!layout_.quantiles.empty()) sums[2 + i] += error * (layout_.quantiles[i] - (error < 0 ? 1 : 0));
    }
  };
  for (size_t window = 0; window < windows_.size(); ++window)
    for (int64_t ahead = 0; ahead < layout_.horizon; ++ahead)
      for (size_t target = 0; target < layout_.targets; ++target) add(window, ahead, target);
  for (double& sum : sums) sum /= static_cast<double>(windows_.size() * layout_.horizon * layout_.targets);
  return sums;
}

std::string Forecasts::scores() const {
  constexpr int name_width = 12, figure_width = 11;
  std::ostringstream table;
  table << std::left << std::setw(name_width) << "forecast" << std::right << std::setw(figure_width) << "mse"
        << std::setw(figure_width) << "mae";
  for (const double quantile : layout_.quantiles) table << std::setw(figure_width) << label_of(quantile);
  const auto add_row = [&](const std::string& name, const Forecaster& forecaster) {
    table << "\n" << std::left << std::setw(name_width) << name << std::right;
    for (const double error : errors_of(forecaster))
      table << " " << std::setw(figure_width - 1) << io::rounded_text(error, 5);
  };

  add_row("model", std::bind_front(&Forecasts::value, this));
  add_row("last value", [&](size_t window, int64_t, size_t target, size_t) {
    return windows_[window].series->value(windows_[window].origin - 1, target);
  });
  const std::vector<Series::Row>& rows = windows_.front().series->rows;
  for (const Season& season :
       seasons_of(data_.file(), rows[windows_.front().origin].time - rows.front().time))
    add_row(season.name, [&](size_t window, int64_t ahead, size_t target, size_t) {
      return seasonal_value(windows_[window], ahead, target, season.length);
    });
  return table.str() + "\n";
}

} // namespace fh::training
