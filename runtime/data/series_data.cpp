#include "runtime/data/series_data.h"

#include "runtime/support/reals.h"

#include <algorithm>
#include <cmath>

namespace fh::training {
namespace {

using std::to_string;

fh_dtype real_type_of(const fh_entry& entry) {
  const auto is_f32 = [](const fh_tensor& input) { return input.dtype == FH_F32; };
  return std::ranges::any_of(host::inputs_of(entry), is_f32) ? FH_F32 : FH_F64;
}

bool is_complete(const Series& series, int64_t row) {
  return std::ranges::none_of(series.row_values(row), [](double value) { return std::isnan(value); });
}

} // namespace

SeriesData::SeriesData(const std::filesystem::path& path, const fh_entry& entry, const Options& options,
                       bool split, const Note& note)
    : layout_(options), file_(path, layout_, real_type_of(entry), note), scales_(layout_.columns.size()) {
  if (split) {
    split_windows(Split(options, {0.7, 0.15, 0.15}));
    return;
  }
  for (const Series& series : file_.series)
    windows_[static_cast<size_t>(Part::query)].push_back({&series, origin_of_future(series, note)});
}

std::string SeriesData::name_of(const Series& series) const {
  return layout_.id ? "series " + io::excerpt(series.id) + " of " + file_.name : file_.name;
}

std::vector<int64_t> SeriesData::usable_origins(const Series& series) const {
  std::vector<int64_t> origins;
  // How many rows, up to this one, are complete with no gap among them, and how many are measured.
  int64_t unbroken = 0, measured = 0;
  for (int64_t row = 0; row < series.end; ++row) {
    if (!series.rows[row].follows) unbroken = 0;
    unbroken = is_complete(series, row) ? unbroken + 1 : 0;
    measured = series.rows[row].measured ? measured + 1 : 0;
    if (unbroken >= layout_.history + layout_.horizon && measured >= layout_.horizon)
      origins.push_back(row + 1 - layout_.horizon);
  }
  return origins;
}

void SeriesData::split_windows(const Split& split) {
  std::vector<int64_t> training_ends;
  for (const Series& series : file_.series) {
    // The split counts the file's rows, so it stays put whatever is done about gaps.
    std::vector<int64_t> from_file;
    for (int64_t row = 0; row < series.end; ++row)
      if (series.rows[row].line > 0) from_file.push_back(row);
    Split::Bounds bounds = split.bounds(std::ssize(from_file), "rows of " + name_of(series));
    from_file.push_back(series.end);
    for (int64_t& bound : bounds) bound = from_file[bound];

    training_ends.push_back(bounds[1]);
    for (const int64_t origin : usable_origins(series))
      for (size_t part = 0; part + 1 < bounds.size(); ++part)
        if (origin >= bounds[part] && origin + layout_.horizon <= bounds[part + 1])
          windows_[part].push_back({&series, origin});
  }
  if (windows(Part::training).empty())
    throw std::runtime_error(file_.name + " has no window to train on: one takes " +
                             to_string(layout_.history + layout_.horizon) +
                             " rows with no gap or empty cell (see data.gaps), and the training part has " +
                             to_string(std::ranges::max(training_ends)) + " rows");
  if (layout_.scaling == SeriesLayout::Scaling::standard) fit_scales(training_ends);
}

void SeriesData::fit_scales(std::span<const int64_t> training_ends) {
  for (size_t column = 0; column < scales_.size(); ++column) {
    // Welford's method is used because a plain sum of squares would lose the small spread of large values,
    // such as prices.
    double count = 0, mean = 0, squares = 0;
    for (size_t i = 0; i < training_ends.size(); ++i)
      for (int64_t row = 0; row < training_ends[i]; ++row) {
        const double value = file_.series[i].value(row, column);
        if (std::isnan(value) || file_.series[i].rows[row].line == 0) continue;
        const double offset = value - mean;
        mean += offset / ++count;
        squares += offset * (value - mean);
      }
    scales_[column] = {mean, squares > 0 ? std::sqrt(squares / count) : 1};
  }
}

int64_t SeriesData::origin_of_future(const Series& series, const Note& note) const {
  const std::string cannot = "cannot forecast " + name_of(series) + ": ";
  const int64_t future_rows = std::ssize(series.rows) - series.end;
  const bool looks_ahead = std::ranges::any_of(layout_.columns, &SeriesLayout::Column::is_known_ahead);
  if (looks_ahead && future_rows < layout_.horizon) {
    const std::string needs =
        "the model needs " + to_string(layout_.horizon) +
        " rows at the end with the known columns filled and the targets empty, and there are " +
        to_string(future_rows);
    const std::vector<int64_t> origins = usable_origins(series);
    if (future_rows > 0 || origins.empty()) throw std::runtime_error(cannot + needs);
    note("to forecast past the end of " + name_of(series) + " " + needs +
         "; forecasting its last window instead");
    return origins.back();
  }

  const int64_t first = series.end - layout_.history;
  if (first < 0)
    throw std::runtime_error(cannot + "it has " + to_string(series.end) + " rows, and the model needs " +
                             to_string(layout_.history));
  const auto refuse = [&](int64_t row, const std::string& problem) {
    throw std::runtime_error(cannot + "line " + to_string(series.rows[row].line) + " is in the window, and " +
                             problem);
  };
  for (int64_t row = first; row < series.end + (looks_ahead ? layout_.horizon : 0); ++row) {
    if (row > first && !series.rows[row].follows) refuse(row, "follows a gap (see data.gaps)");
    for (size_t column = 0; column < series.columns; ++column)
      if (std::isnan(series.value(row, column)) &&
          (row < series.end || layout_.columns[column].is_known_ahead))
        refuse(row, "has no value in the column " + io::excerpt(layout_.columns[column].name));
  }
  return series.end;
}

io::Shape SeriesData::row_shape(const fh_tensor& input) const {
  const std::string name = input.name;
  const SeriesLayout::Input* source = layout_.find_input(name);
  if (source == nullptr)
    throw std::runtime_error("the settings under data. give no column to the model's input '" + name + "'");
  const bool is_category = name.ends_with("_categories");
  if (is_category ? input.dtype != FH_I32 : input.dtype > FH_F32)
    throw std::runtime_error("input '" + name + "' is " + host::type_text(input) + ", but a series gives " +
                             (is_category ? "i32" : "f32 or f64"));
  const auto columns = static_cast<int64_t>(source->columns);
  return source->is_static ? io::Shape{columns} : io::Shape{source->rows, columns};
}

void SeriesData::write(Part part, int64_t example, const fh_tensor& input, std::span<std::byte> row) const {
  const SeriesLayout::Input& source = *layout_.find_input(input.name);
  const auto [series, origin] = windows(part)[example];
  if (origin + source.first_row + source.rows > std::ssize(series->rows))
    throw std::runtime_error("the input '" + source.name + "' is not known for a forecast");
  size_t index = 0;
  for (int64_t i = 0; i < source.rows; ++i)
    for (const double value :
         series->row_values(origin + source.first_row + i).subspan(source.first_column, source.columns))
      io::store_real(row, host::dtype_of(input), index++, value);
}

std::string SeriesData::fingerprint() const {
  Hash hash;
  for (const Series& series : file_.series) {
    hash.add(series.id).add(std::as_bytes(std::span(series.values)));
    for (const Series::Row& row : series.rows)
      hash.add(to_string(row.time) + (row.measured ? "" : " unmeasured"));
  }
  return hash.text();
}

int64_t SeriesData::time_of(const Series& series, int64_t row) const {
  const int64_t last = std::min(row, std::ssize(series.rows) - 1);
  return series.rows[last].time + (row - last) * file_.step;
}

std::optional<std::vector<double>> SeriesData::scaling_values(std::string_view parameter) const {
  for (const SeriesLayout::Input& input : layout_.inputs) {
    const bool is_mean = parameter == "scaling." + input.name + ".mean";
    if (!is_mean && parameter != "scaling." + input.name + ".deviation") continue;
    std::vector<double> values;
    for (const Scale& scale : std::span(scales_).subspan(input.first_column, input.columns))
      values.push_back(is_mean ? scale.mean : scale.deviation);
    return values;
  }
  return std::nullopt;
}

} // namespace fh::training
