#pragma once

#include "runtime/data/series_data.h"
#include "runtime/train/chart.h"
#include "runtime/train/predictions.h"

namespace fh::training {

/// A model's forecasts for the windows of one part of the data, in raw units.
class Forecasts final : public Predictions {
public:
  /// The arguments must outlive this. The part has at least one window.
  Forecasts(const SeriesData& data, Part part, const host::Tensor& prediction);

  /// A row for each step of each window. For the test part, also the step's number and the actual values.
  void write_csv(const std::function<void(std::string_view)>& write) const override;
  Scores scores() const override;
  /// The last window of each of the first series, after its history, with a chart for each target.
  std::optional<std::string> svg() const override;

  const SeriesData& data() const { return data_; }
  std::span<const SeriesData::Window> windows() const { return windows_; }
  /// A model with no quantiles counts as having one.
  size_t quantiles() const { return std::max<size_t>(layout_.quantiles.size(), 1); }
  /// The place of the quantile nearest to one half.
  size_t median() const { return median_; }
  /// Adds that quantile's label to a name unless it is the median, as in "model (p10)".
  std::string with_quantile(const std::string& name) const;
  double value(size_t window, int64_t ahead, size_t target, size_t quantile) const;

private:
  Cells csv_header() const;
  Cells csv_row(size_t window, int64_t ahead) const;
  Chart chart_of(size_t window, size_t target) const;

  const SeriesData& data_;
  const SeriesLayout& layout_;
  std::span<const SeriesData::Window> windows_;
  const host::Tensor& prediction_;
  bool is_test_;
  size_t median_ = 0;
};

/// Gives "p10" for 0.1.
std::string quantile_label(double quantile);

} // namespace fh::training
