#pragma once

#include "runtime/data/series.h"

namespace fh::training {

/// Windows of a CSV file's series. A window belongs to the part that holds all the rows that it forecasts;
/// its history may lie before that part.
class SeriesData final : public Dataset {
public:
  /// With `split` there are the parts for training, validation and test; without it there is `query`.
  SeriesData(const std::filesystem::path& path, const fh_entry& entry, const Options& options, bool split,
             const Note& note);

  int64_t count(Part part) const override { return std::ssize(windows(part)); }
  io::Shape row_shape(const fh_tensor& input) const override;
  void write(Part part, int64_t example, const fh_tensor& input, std::span<std::byte> row) const override;
  std::string fingerprint() const override;

  struct Window {
    const Series* series = nullptr;
    int64_t origin = 0; // The first row that is forecast.
  };
  const std::vector<Window>& windows(Part part) const { return windows_[static_cast<size_t>(part)]; }
  const SeriesLayout& layout() const { return layout_; }
  const SeriesFile& file() const { return file_; }
  /// The time of a row. Past the last row, it is extrapolated by the file's usual step.
  int64_t time_of(const Series& series, int64_t row) const;

  struct Scale {
    double mean = 0;
    double deviation = 1;
  };
  /// The mean and the standard deviation of a column over the training rows.
  Scale scale(size_t column) const { return scales_[column]; }
  /// The values for a parameter such as `scaling.past.mean`; nothing for any other name.
  std::optional<std::vector<double>> scaling_values(std::string_view parameter) const;

private:
  std::vector<int64_t> usable_origins(const Series& series) const;
  void split_windows(const Split& split);
  void fit_scales(std::span<const int64_t> training_ends);
  int64_t origin_of_future(const Series& series, const Note& note) const;
  std::string name_of(const Series& series) const;

  SeriesLayout layout_;
  SeriesFile file_;
  std::array<std::vector<Window>, 4> windows_;
  std::vector<Scale> scales_;
};

} // namespace fh::training
