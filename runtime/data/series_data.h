#pragma once

#include "runtime/data/series.h"

namespace fh::training {

/// Windows of a CSV file's series. A window belongs to the part that holds all the rows that it forecasts;
/// its history may lie before that part.
class SeriesData final : public Dataset {
public:
  explicit SeriesData(const DataRequest& request);

  int64_t count(Part part) const override { return std::ssize(windows(part)); }
  io::Shape row_shape(const fh_tensor& input) const override;
  void write(Part part, int64_t example, const fh_tensor& input, std::span<std::byte> row) const override;
  std::optional<io::Shape> prediction_shape() const override;
  InputSpreads spreads() const override;

  /// Each row that a window forecasts is in its series, even if it lies in the future.
  struct Window {
    uint32_t series = 0; ///< an index into `file().series`
    uint32_t origin = 0; ///< the first row that is forecast
  };
  /// They are sorted by series, and then by origin.
  const std::vector<Window>& windows(Part part) const { return windows_[static_cast<size_t>(part)]; }
  const Series& series_of(Window window) const { return file_.series[window.series]; }
  const SeriesLayout& layout() const { return layout_; }
  const SeriesFile& file() const { return file_; }
  /// The end of a series' training rows, or 0 if the file was not split.
  int64_t training_end(size_t series) const { return bounds_.empty() ? 0 : bounds_[series][1]; }

private:
  std::vector<Window> usable_windows(uint32_t index, int64_t begin, int64_t end,
                                     bool needs_known_labels) const;
  std::optional<std::string> find_unknown_label(const Series& series, int64_t begin, int64_t end) const;
  void add_windows(Part part, const DataRequest& request, const DataRequest::TestRule& rule);
  void add_training_windows(const Note& note);
  void settle_labels(const Fitted& earlier);
  void add_forecast_windows(const Note& note);
  void mention_expected_holidays(const Note& note) const;
  void extend_into_future(Series& series) const;
  void check_last_window(const Series& series) const;
  std::string description() const;

  SeriesLayout layout_;
  SeriesFile file_;
  std::vector<size_t> learning_columns_;
  std::vector<Split::Bounds> bounds_; ///< for each series
  std::array<std::vector<Window>, 4> windows_;
};

} // namespace fh::training
