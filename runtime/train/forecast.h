#pragma once

#include "runtime/data/series_data.h"
#include "runtime/session/session.h"

namespace fh::training {

/// A model's forecasts for the windows of one part of the data, in raw units.
class Forecasts {
public:
  /// Throws unless the entry has the output `prediction`, in the shape that the settings call for.
  static void check(const fh_model& model, const fh_entry& entry, const SeriesLayout& layout);

  /// The arguments must outlive this. The part has at least one window.
  Forecasts(const SeriesData& data, Part part, const host::Tensor& prediction);

  /// A row for each step of each window. For the test part, also the step's number and the actual values.
  void write_csv(const std::function<void(std::string_view)>& write) const;
  /// The last window of each series, after its history, with a chart for each target.
  std::string svg() const;
  /// A table of the errors in scaled units, beside those of naive forecasts.
  std::string scores() const;

private:
  double value(size_t window, int64_t ahead, size_t target, size_t quantile) const;
  std::string csv_header() const;
  std::string csv_row(size_t window, int64_t ahead) const;

  using Forecaster = std::function<double(size_t window, int64_t ahead, size_t target, size_t quantile)>;
  std::vector<double> errors_of(const Forecaster& forecaster) const;

  const SeriesData& data_;
  const SeriesLayout& layout_;
  const std::vector<SeriesData::Window>& windows_;
  const host::Tensor& prediction_;
  bool is_test_;
  size_t quantiles_ = 1;
  size_t median_ = 0; // the quantile nearest to one half
};

} // namespace fh::training
