// Scores a rolling-origin backtest. Every error is summed for its own series and target first. Totals in the
// data's units add those up, so that large series weigh most. Scaled totals first divide each by its series'
// deviation, or for MASE by its naive error, so that all weigh alike. An error of 3 in a series that changes
// by 2 from week to week has a MASE of 1.5.
#include "runtime/train/backtest.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fh::training {
namespace {

constexpr size_t max_worst_series = 5;

/// Sums over some forecasts of one target.
struct Errors {
  /// `scale` is the unit in which the others' errors are counted.
  void add(const Errors& other, double scale = 1) {
    count += other.count;
    absolute += other.absolute / scale;
    squared += other.squared / (scale * scale);
    actual += other.actual / scale;
    covered += other.covered;
    pinball.resize(other.pinball.size());
    for (size_t i = 0; i < pinball.size(); ++i) pinball[i] += other.pinball[i] / scale;
    relative += other.relative;
    series += other.series;
  }
  double mase() const { return relative / series; }

  double count = 0;
  double absolute = 0;
  double squared = 0;
  double actual = 0;
  double covered = 0;
  std::vector<double> pinball; ///< for each quantile
  /// The sum of the MASE of each series that has one, and the number of those.
  double relative = 0;
  double series = 0;
};

struct SeriesErrors {
  const Series* series = nullptr;
  double deviation = 1;
  std::vector<Errors> forecasters;
};

class Backtest {
public:
  explicit Backtest(const Forecasts& forecasts)
      : forecasts_(forecasts), layout_(forecasts.data().layout()),
        calendar_(forecasts.data().file().calendar), seasons_(calendar_.seasons()),
        targets_(layout_.targets) {
    const std::span<const SeriesData::Window> windows = forecasts.windows();
    std::vector<size_t> starts;
    int64_t longest = 0;
    for (size_t i = 0; i < windows.size(); ++i) {
      if (i > 0 && windows[i].series == windows[i - 1].series) continue;
      starts.push_back(i);
      const std::vector<Series::Row>& rows = forecasts.data().series_of(windows[i]).rows;
      longest = std::max(longest, calendar_.position(rows[windows[i].origin]) - calendar_.position(rows[0]));
    }
    std::erase_if(seasons_, [&](const Calendar::Season& season) { return season.length > longest; });
    for (const Calendar::Season& season : seasons_) names_.push_back(season.name);
    starts.push_back(windows.size());
    for (size_t i = 0; i + 1 < starts.size(); ++i) score_series(starts[i], starts[i + 1]);
  }

  std::string summary() const {
    std::string text = "errors in deviations of each series' training rows:\n" + scaled_table();
    for (size_t target = 0; target < layout_.targets; ++target) {
      std::vector<Cells> rows{headings({"forecast"})};
      for (size_t i = 0; i < names_.size(); ++i) rows.push_back(figures({names_[i]}, total(target, i), i));
      text += "errors in the units of " + io::excerpt(layout_.columns[target].name) + ":\n" + aligned(rows) +
              worst_series(target);
    }
    return text + "mase is the error over that of '" + names_[seasons_.empty() ? 1 : 2] +
           "' in the training rows\n";
  }

  /// The totals have empty ids, and come first.
  std::string csv() const {
    const auto start = [&](Cells cells, const std::string& target, const std::string& forecaster) {
      cells.insert(cells.end(), {target, forecaster});
      std::ranges::transform(cells, cells.begin(), io::csv_text);
      return cells;
    };
    std::string text = csv_line(headings(start(layout_.id, "target", "forecast")));
    for (size_t target = 0; target < layout_.targets; ++target) {
      const std::string& name = layout_.columns[target].name;
      for (size_t i = 0; i < names_.size(); ++i)
        text += csv_line(figures(start(Cells(layout_.id.size()), name, names_[i]), total(target, i), i));
      for (const SeriesErrors& one : targets_[target])
        for (size_t i = 0; i < names_.size() && !layout_.id.empty(); ++i)
          text += csv_line(figures(start(one.series->id, name, names_[i]), one.forecasters[i], i));
    }
    return text;
  }

private:
  /// Finds the measured row that lies `distance` before another, or gives -1.
  int64_t row_before(const Series& series, int64_t row, int64_t distance) const {
    const auto found = std::lower_bound(positions_.begin(), positions_.begin() + row,
                                        positions_[row] - distance - calendar_.tolerance());
    const int64_t place = found - positions_.begin();
    const bool is_it = place < row && *found <= positions_[row] - distance + calendar_.tolerance();
    return is_it && series.rows[place].measured ? place : -1;
  }

  /// The seasonal naive forecast repeats the row a whole number of seasons earlier, before the forecast
  /// begins. If none was measured, it repeats the last row.
  int64_t seasonal_row(const Series& series, int64_t origin, int64_t row, int64_t season) const {
    constexpr int64_t tries = 8;
    const int64_t nearest = (positions_[row] - positions_[origin]) / season + 1;
    for (int64_t back = nearest; back < nearest + tries; ++back)
      if (const int64_t found = row_before(series, row, back * season); found >= 0 && found < origin)
        return found;
    return origin - 1;
  }

  /// Gives the mean absolute change over a season within the first rows, or else that over one step.
  double naive_error(const Series& series, int64_t end, size_t target) const {
    for (const bool is_seasonal : {!seasons_.empty(), false}) {
      Spread changes;
      bool has_any = false;
      for (int64_t row = 1; row < end; ++row) {
        const int64_t before = is_seasonal ? row_before(series, row, seasons_[0].length) : row - 1;
        if (before < 0 || !series.rows[row].measured || !series.rows[before].measured) continue;
        changes.add(std::abs(series.value(row, target) - series.value(before, target)));
        has_any = true;
      }
      if (has_any) return changes.mean();
    }
    return 0;
  }

  void add_forecast(Errors& errors, double actual, const auto& quantile) const {
    const double error = actual - quantile(forecasts_.median());
    errors.count += 1;
    errors.absolute += std::abs(error);
    errors.squared += error * error;
    errors.actual += std::abs(actual);
    errors.covered += actual >= quantile(0) && actual <= quantile(forecasts_.quantiles() - 1) ? 1 : 0;
    for (size_t i = 0; i < layout_.quantiles.size(); ++i) {
      const double miss = actual - quantile(i);
      errors.pinball[i] += miss * (layout_.quantiles[i] - (miss < 0 ? 1 : 0));
    }
  }

  void score_row(const Series& series, size_t window, int64_t ahead) {
    const int64_t origin = forecasts_.windows()[window].origin, row = origin + ahead;
    for (size_t i = 0; i < names_.size(); ++i) {
      const int64_t repeated = i < 2 ? origin - 1 : seasonal_row(series, origin, row, seasons_[i - 2].length);
      for (size_t target = 0; target < layout_.targets; ++target)
        add_forecast(targets_[target].back().forecasters[i], series.value(row, target), [&](size_t quantile) {
          return i == 0 ? forecasts_.value(window, ahead, target, quantile) : series.value(repeated, target);
        });
    }
  }

  /// The windows in [first, end) are all of one series.
  void score_series(size_t first, size_t end) {
    const SeriesData::Window start = forecasts_.windows()[first];
    const Series& series = forecasts_.data().series_of(start);
    positions_.clear();
    for (const Series::Row& row : series.rows) positions_.push_back(calendar_.position(row));
    for (std::vector<SeriesErrors>& of_target : targets_)
      of_target.push_back(
          {&series, 1,
           std::vector(names_.size(), Errors{.pinball = std::vector<double>(layout_.quantiles.size())})});
    for (size_t window = first; window < end; ++window)
      for (int64_t ahead = 0; ahead < layout_.horizon; ++ahead) score_row(series, window, ahead);

    // A series with too few training rows is measured by its rows before the test.
    const int64_t trained = forecasts_.data().training_end(start.series);
    const int64_t yardstick_end = trained >= std::max<int64_t>(layout_.history, 2) ? trained : start.origin;
    for (size_t target = 0; target < layout_.targets; ++target) {
      SeriesErrors& one = targets_[target].back();
      Spread values;
      for (int64_t row = 0; row < yardstick_end; ++row)
        if (series.rows[row].is_given() && !std::isnan(series.value(row, target)))
          values.add(series.value(row, target));
      one.deviation = values.deviation();
      const double naive = naive_error(series, yardstick_end, target);
      for (Errors& errors : one.forecasters)
        if (naive > 0) errors.relative = errors.absolute / errors.count / naive, errors.series = 1;
    }
  }

  Errors total(size_t target, size_t forecaster) const {
    Errors sum;
    for (const SeriesErrors& one : targets_[target]) sum.add(one.forecasters[forecaster]);
    return sum;
  }

  Cells headings(Cells cells) const {
    cells.insert(cells.end(), {"mae", "rmse", "wape", "mase"});
    if (!layout_.quantiles.empty()) cells.emplace_back("pinball");
    if (layout_.quantiles.size() > 1) cells.emplace_back("coverage");
    return cells;
  }

  Cells figures(Cells cells, const Errors& errors, size_t forecaster) const {
    for (const double figure : {errors.absolute / errors.count, std::sqrt(errors.squared / errors.count),
                                errors.absolute / errors.actual, errors.mase()})
      cells.push_back(score_text(figure));
    const double pinball = std::reduce(errors.pinball.begin(), errors.pinball.end()) / errors.count;
    if (!layout_.quantiles.empty())
      cells.push_back(score_text(pinball / static_cast<double>(layout_.quantiles.size())));
    if (layout_.quantiles.size() > 1)
      cells.push_back(forecaster == 0 ? score_text(errors.covered / errors.count) : "");
    return cells;
  }

  std::string scaled_table() const {
    std::vector<Cells> rows{{"forecast", "mse", "mae"}};
    for (const double quantile : layout_.quantiles) rows[0].push_back(quantile_label(quantile));
    for (size_t i = 0; i < names_.size(); ++i) {
      Errors sum;
      for (const std::vector<SeriesErrors>& of_target : targets_)
        for (const SeriesErrors& one : of_target) sum.add(one.forecasters[i], one.deviation);
      Cells& row = rows.emplace_back(
          Cells{names_[i], score_text(sum.squared / sum.count), score_text(sum.absolute / sum.count)});
      for (const double pinball : sum.pinball) row.push_back(score_text(pinball / sum.count));
    }
    return aligned(rows);
  }

  std::string worst_series(size_t target) const {
    if (targets_[target].size() < 2) return "";
    std::vector<const SeriesErrors*> ranked;
    for (const SeriesErrors& one : targets_[target])
      if (one.forecasters[0].series > 0) ranked.push_back(&one);
    std::ranges::sort(ranked, std::less(),
                      [](const SeriesErrors* one) { return std::pair(-one->forecasters[0].mase(), one); });
    std::vector<Cells> rows{headings({"worst series"})};
    for (const SeriesErrors* one : std::span(ranked).first(std::min(ranked.size(), max_worst_series)))
      rows.push_back(figures({io::excerpt(one->series->name())}, one->forecasters[0], 0));
    return ranked.empty() ? "" : aligned(rows);
  }

  const Forecasts& forecasts_;
  const SeriesLayout& layout_;
  const Calendar& calendar_;
  std::vector<Calendar::Season> seasons_;
  /// The names of the forecasters; those of the seasons follow.
  std::vector<std::string> names_{forecasts_.with_quantile("model"), "last value"};
  std::vector<std::vector<SeriesErrors>> targets_;
  std::vector<int64_t> positions_; ///< of the rows of the series that is being scored
};

} // namespace

Scores backtest(const Forecasts& forecasts) {
  const Backtest test(forecasts);
  return {test.summary(), test.csv()};
}

} // namespace fh::training
