#include "runtime/train/forecast.h"

#include "runtime/support/reals.h"
#include "runtime/train/backtest.h"

#include <algorithm>
#include <cmath>

namespace fh::training {

std::string quantile_label(double quantile) { return "p" + io::rounded_text(100 * quantile, 6); }

Forecasts::Forecasts(const SeriesData& data, Part part, const host::Tensor& prediction)
    : data_(data), layout_(data.layout()), windows_(data.windows(part)), prediction_(prediction),
      is_test_(part == Part::test) {
  const std::vector<double>& levels = layout_.quantiles;
  median_ = std::ranges::min_element(levels, std::less(), [](double q) { return std::abs(q - 0.5); }) -
            levels.begin();
}

std::string Forecasts::with_quantile(const std::string& name) const {
  const bool is_median = layout_.quantiles.empty() || layout_.quantiles[median_] == 0.5;
  return is_median ? name : name + " (" + quantile_label(layout_.quantiles[median_]) + ")";
}

double Forecasts::value(size_t window, int64_t ahead, size_t target, size_t quantile) const {
  const size_t index =
      ((window * layout_.horizon + ahead) * layout_.targets + target) * quantiles() + quantile;
  return io::load_real(prediction_.bytes, prediction_.dtype, index);
}

Cells Forecasts::csv_header() const {
  Cells names = layout_.id;
  names.insert(names.end(), layout_.time.begin(), layout_.time.end());
  if (layout_.time.empty()) names.emplace_back("row");
  if (is_test_) names.emplace_back("ahead");
  for (const Column& target : std::span(layout_.columns).first(layout_.targets)) {
    if (layout_.quantiles.empty()) names.push_back(target.name);
    for (const double quantile : layout_.quantiles)
      names.push_back(target.name + "_" + quantile_label(quantile));
    if (is_test_) names.push_back(target.name + "_actual");
  }
  std::ranges::transform(names, names.begin(), io::csv_text);
  return names;
}

Cells Forecasts::csv_row(size_t window, int64_t ahead) const {
  const Series& series = data_.series_of(windows_[window]);
  const int64_t row = windows_[window].origin + ahead;
  const io::Clock& clock = data_.file().clock;
  Cells cells;
  for (const std::string& id : series.id) cells.push_back(io::csv_text(id));
  for (const std::string& time : clock.cells(series.rows[row]))
    cells.push_back(clock.unit == io::Clock::Unit::date ? io::csv_text(time) : time);
  if (is_test_) cells.push_back(std::to_string(ahead + 1));
  for (size_t target = 0; target < layout_.targets; ++target) {
    for (size_t quantile = 0; quantile < quantiles(); ++quantile)
      cells.push_back(io::real_text(value(window, ahead, target, quantile), prediction_.dtype));
    if (is_test_) cells.push_back(io::real_text(series.value(row, target)));
  }
  return cells;
}

void Forecasts::write_csv(const std::function<void(std::string_view)>& write) const {
  write(csv_line(csv_header()));
  for (size_t window = 0; window < windows_.size(); ++window) {
    std::string rows;
    for (int64_t ahead = 0; ahead < layout_.horizon; ++ahead) rows += csv_line(csv_row(window, ahead));
    write(rows);
  }
}

Scores Forecasts::scores() const { return backtest(*this); }

Chart Forecasts::chart_of(size_t window, size_t target) const {
  const Series& series = data_.series_of(windows_[window]);
  const int64_t origin = windows_[window].origin;
  const auto curve = [&](size_t quantile) {
    std::vector<Point> points(layout_.horizon);
    for (int64_t ahead = 0; ahead < layout_.horizon; ++ahead)
      points[ahead] = {static_cast<double>(ahead), value(window, ahead, target, quantile)};
    return points;
  };
  Chart chart{.title = layout_.columns[target].name + (series.id.empty() ? "" : " of " + series.name()),
              .x_title = layout_.time.empty() ? "row" : layout_.time[0],
              .lines = {{"actual"}},
              .x_label = [this, &series, origin](int64_t x) {
                return data_.file().clock.text(
                    series.rows[std::clamp<int64_t>(origin + x, 0, std::ssize(series.rows) - 1)]);
              }};
  for (int64_t row = origin - layout_.history; row < std::min(origin + layout_.horizon, series.end); ++row)
    chart.lines[0].points.push_back({static_cast<double>(row - origin), series.value(row, target)});
  chart.lines.push_back({with_quantile("forecast"), Ink::blue, curve(median_)});
  if (quantiles() > 1) {
    const auto [low, high] = std::ranges::minmax_element(layout_.quantiles);
    const auto first = layout_.quantiles.begin();
    chart.lines.push_back({quantile_label(*low) + " to " + quantile_label(*high), Ink::blue,
                           curve(low - first), curve(high - first)});
  }
  return chart;
}

std::optional<std::string> Forecasts::svg() const {
  constexpr size_t max_charts = 12;
  const size_t targets = std::min(layout_.targets, max_charts);
  std::vector<Chart> charts;
  for (size_t window = 0; window < windows_.size() && charts.size() + targets <= max_charts; ++window) {
    if (window + 1 < windows_.size() && windows_[window + 1].series == windows_[window].series) continue;
    for (size_t target = 0; target < targets; ++target) charts.push_back(chart_of(window, target));
  }
  std::string caption;
  const auto mention = [&](size_t shown, size_t all, const char* what) {
    if (shown < all)
      caption +=
          std::to_string(all - shown) + " of the " + std::to_string(all) + " " + what + " are not shown. ";
  };
  mention(charts.size() / targets, data_.file().series.size(), "series");
  mention(targets, layout_.targets, "targets");
  return draw_svg(charts, caption);
}

} // namespace fh::training
