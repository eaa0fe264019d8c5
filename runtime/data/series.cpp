#include "runtime/data/series.h"

#include "runtime/data/series_reader.h"

namespace fh::training {

std::string Series::name() const {
  std::string text;
  for (size_t i = 0; i < id.size(); ++i) text.append(i == 0 ? "" : ", ").append(id[i]);
  return text;
}

io::Moment Series::next_time() const {
  const io::Moment next = calendar->next(rows.back());
  return calendar->follows_wall() ? zone.with_same_wall(next) : zone.with_same_instant(next);
}

void Series::append_row(io::Moment time, const SeriesLayout& layout) {
  const int hour = layout.time.size() == 2 ? feature_of(CalendarFeature::hour, time) : 0;
  for (size_t i = 0; i < columns; ++i) {
    const Column& column = layout.columns[i];
    double cell = value(std::ssize(rows) - 1, i);
    if (column.feature)
      cell = feature_of(*column.feature, time);
    else if (layout.time.size() == 2 && column.name == layout.time[1] && column.labels.empty() &&
             !column.learns_labels && (column.categories == 0 || hour < column.categories))
      cell = hour;
    values.push_back(cell);
  }
  rows.push_back({time});
}

void Omissions::report(const std::string& consequence, size_t left, const Note& note) const {
  if (omitted_.empty()) return;
  const auto sentence = [&](size_t i) {
    return "series " + io::excerpt(omitted_[i].first) + " " + consequence + ": " + omitted_[i].second;
  };
  if (left == 0) {
    const std::string others = omitted_.size() == 1 ? "" : "; no other series can be used either";
    throw std::runtime_error(omitted_[0].first.empty() ? omitted_[0].second : sentence(0) + others);
  }
  constexpr size_t max_reasons = 10;
  std::string others;
  for (size_t i = 0; i < omitted_.size(); ++i) {
    if (i < max_reasons)
      note(sentence(i));
    else
      others.append(others.empty() ? "" : ", ").append(io::excerpt(omitted_[i].first));
  }
  if (!others.empty()) note("each of these series too " + consequence + ": " + others);
}

SeriesFile::SeriesFile(const std::filesystem::path& path, const SeriesLayout& layout, fh_dtype dtype,
                       const Note& note, const std::optional<Calendar>& trained)
    : name(path) {
  read_series_file(*this, layout, dtype, trained, note);
}

} // namespace fh::training
