#include "runtime/data/series_data.h"

#include "runtime/data/series_split.h"
#include "runtime/support/reals.h"

#include <algorithm>
#include <cmath>

namespace fh::training {
namespace {

bool is_complete(const Series& series, int64_t row) {
  return std::ranges::none_of(series.row_values(row), [](double value) { return std::isnan(value); });
}

/// Training may adapt a model to another calendar, so only a forecast is held to the model's.
std::optional<Calendar> trained_calendar(const DataRequest& request) {
  return request.purpose == Part::training ? std::nullopt : Calendar::decoded(request.earlier.calendar);
}

} // namespace

SeriesData::SeriesData(const DataRequest& request)
    : layout_(request.options),
      file_(request.path, layout_, request.real_type(), request.note, trained_calendar(request)) {
  for (size_t column = 0; column < layout_.columns.size(); ++column)
    if (layout_.columns[column].learns_labels) learning_columns_.push_back(column);
  fitted_ = request.earlier;
  fitted_.fingerprint = file_.fingerprint;
  fitted_.calendar = file_.calendar.encoded();
  const DataRequest::TestRule rule = request.test_rule(file_.fingerprint);
  if (request.purpose != Part::query && rule.goes_by_split) bounds_ = split_series(file_, layout_);

  if (request.purpose == Part::training) {
    if (!layout_.time.empty()) request.note(description());
    add_training_windows(request.note);
    record_seen_rows(file_, layout_, bounds_, fitted_);
  }
  settle_labels(request.earlier);
  if (request.purpose == Part::training) add_windows(Part::validation, request, rule);
  if (request.purpose == Part::query)
    add_forecast_windows(request.note);
  else
    add_windows(Part::test, request, rule);
}

std::string SeriesData::description() const {
  std::string text =
      file_.name + " has " + std::to_string(file_.series.size()) + " series of " + file_.calendar.name();
  const Holidays& holidays = file_.calendar.holidays;
  if (!holidays.days.empty()) text += " with " + counted(holidays.days.size(), "holiday");
  const size_t recurring =
      std::ranges::count_if(holidays.days, std::bind_front(&Holidays::recurs, &holidays));
  if (2 * recurring < holidays.days.size()) text += R"( (if an absent day means 0, set data.gaps to "zero"))";
  for (const auto& [part, words] :
       {std::pair(size_t{1}, "; validation begins at "), {2, "; the test begins at "}}) {
    std::optional<io::Moment> first;
    for (size_t i = 0; i < bounds_.size(); ++i) {
      if (bounds_[i][part] == bounds_[i][part + 1]) continue;
      const io::Moment time = file_.series[i].rows[bounds_[i][part]];
      if (!first || time.instant < first->instant) first = time;
    }
    if (first) text += words + file_.clock.text(*first);
  }
  return text;
}

std::optional<std::string> SeriesData::find_unknown_label(const Series& series, int64_t begin,
                                                          int64_t end) const {
  for (int64_t row = begin; row < end; ++row)
    for (const size_t column : learning_columns_) {
      const double place = series.value(row, column);
      const Column& kind = layout_.columns[column];
      if (!std::isnan(place) && (row < series.end || kind.is_known_ahead) &&
          file_.labels[column].number_of(place) < 0)
        return "training never saw the label " + io::excerpt(file_.labels[column].text_of(place)) +
               " of the column " + io::excerpt(kind.name);
    }
  return std::nullopt;
}

/// Gives the windows that forecast rows within [begin, end).
std::vector<SeriesData::Window> SeriesData::usable_windows(uint32_t index, int64_t begin, int64_t end,
                                                           bool needs_known_labels) const {
  const Series& series = file_.series[index];
  std::vector<Window> windows;
  // How many rows, up to this one, are complete with no gap among them, and how many are measured.
  int64_t unbroken = 0, measured = 0;
  for (int64_t row = std::max<int64_t>(begin - layout_.history, 0); row < end; ++row) {
    if (!series.rows[row].follows) unbroken = 0;
    const bool is_usable =
        is_complete(series, row) && !(needs_known_labels && find_unknown_label(series, row, row + 1));
    unbroken = is_usable ? unbroken + 1 : 0;
    measured = series.rows[row].measured ? measured + 1 : 0;
    if (unbroken >= layout_.history + layout_.horizon && measured >= layout_.horizon)
      windows.push_back({index, static_cast<uint32_t>(row + 1 - layout_.horizon)});
  }
  return windows;
}

void SeriesData::add_training_windows(const Note& note) {
  std::vector<Window>& all = windows_[static_cast<size_t>(Part::training)];
  const int64_t length = layout_.history + layout_.horizon;
  const char* remedy = R"(; if an absent row means 0, set data.gaps to "zero", and otherwise to "fill")";
  Omissions omissions;
  for (uint32_t index = 0; index < file_.series.size(); ++index) {
    const Series& series = file_.series[index];
    const int64_t rows = training_end(index);
    const std::vector<Window> windows = usable_windows(index, 0, rows, false);
    if (windows.empty())
      omissions.add(series, file_.name + " has no window to train on: one takes " + std::to_string(length) +
                                " rows with no gap or empty cell, and the training part has " +
                                counted(rows, "row") + (rows < length ? "" : remedy));
    all.insert(all.end(), windows.begin(), windows.end());

    int64_t row = 0;
    for (const Window window : windows)
      for (row = std::max(row, window.origin - layout_.history); row < window.origin + layout_.horizon; ++row)
        for (const size_t column : learning_columns_)
          file_.labels[column].meet_in_training(series.value(row, column));
  }
  omissions.report("is not trained on", all.size(), note);
}

void SeriesData::settle_labels(const Fitted& earlier) {
  for (const size_t column : learning_columns_)
    fitted_.labels[layout_.columns[column].name] =
        file_.labels[column].settle(layout_.columns[column], earlier);
}

void SeriesData::add_windows(Part part, const DataRequest& request, const DataRequest::TestRule& rule) {
  std::vector<Window>& all = windows_[static_cast<size_t>(part)];
  Omissions omissions;
  for (uint32_t index = 0; index < file_.series.size(); ++index) {
    const Series& series = file_.series[index];
    const auto [begin, end] =
        rule.goes_by_split ? stretch_of(part, bounds_[index], 0) : std::pair(int64_t{0}, series.end);
    std::vector<Window> windows = usable_windows(index, begin, end, true);
    if (rule.leaves_out_seen) {
      const std::vector<bool> is_seen = find_seen_rows(series, file_, layout_, request.earlier);
      std::erase_if(windows, [&](Window window) {
        const auto first = is_seen.begin() + window.origin;
        return std::find(first, first + layout_.horizon, true) != first + layout_.horizon;
      });
    }
    all.insert(all.end(), windows.begin(), windows.end());
    if (part != Part::test && begin == end) continue;
    if (const auto unknown = find_unknown_label(series, begin, end);
        unknown && (part == Part::test || windows.empty()))
      omissions.add(series, *unknown);
    else if (windows.empty() && part == Part::test && !series.id.empty())
      omissions.add(series, "it has no window of " + counted(layout_.horizon, "row") + " there");
  }
  if (all.empty() && rule.leaves_out_seen)
    throw std::runtime_error(
        file_.name + " has nothing to test on: that takes " + counted(layout_.history, "row") +
        " of history, and then " + std::to_string(layout_.horizon) + " that the model has not seen" +
        (layout_.time.empty() ? "" : "; it was trained up to " + request.earlier.seen_until));
  const bool has_rows = std::ranges::any_of(bounds_, [&](const Split::Bounds& bounds) {
    const auto [begin, end] = stretch_of(part, bounds, 0);
    return begin < end;
  });
  if (has_rows || !all.empty())
    omissions.report(part == Part::test ? "misses some or all of the test" : "misses the validation", 1,
                     request.note);
}

void SeriesData::extend_into_future(Series& series) const {
  const int64_t future_rows = std::ssize(series.rows) - series.end;
  if (layout_.looks_ahead() && future_rows < layout_.horizon)
    throw std::runtime_error("the model needs " + counted(layout_.horizon, "row") + " after " +
                             file_.clock.text(series.rows[series.end - 1]) +
                             " with the known columns filled and the targets empty, and " + file_.name +
                             " has " + std::to_string(future_rows) +
                             "; for forecasts of the past, give --test");
  if (layout_.looks_ahead()) return;
  // Rows with no targets still give the times of the forecast, as far as they follow one another.
  const auto gap = std::find_if(series.rows.begin() + series.end, series.rows.end(),
                                [](const Series::Row& row) { return !row.follows; });
  series.rows.erase(gap, series.rows.end());
  series.values.resize(series.rows.size() * series.columns);
  while (std::ssize(series.rows) < series.end + layout_.horizon)
    series.append_row(series.next_time(), layout_);
}

void SeriesData::check_last_window(const Series& series) const {
  const int64_t first = series.end - layout_.history, end = series.end + layout_.horizon;
  const auto refuse = [&](int64_t row, const std::string& problem) {
    const Series::Row& at = series.rows[row];
    throw std::runtime_error(file_.name + ": " +
                             (at.line > 0 ? "line " + std::to_string(at.line) : file_.clock.text(at)) +
                             " is in the window, and " + problem);
  };
  for (int64_t row = first; row < end; ++row) {
    if (row > first && !series.rows[row].follows) refuse(row, "follows a gap (see data.gaps)");
    for (size_t column = 0; column < series.columns; ++column)
      if (std::isnan(series.value(row, column)) &&
          (row < series.end || layout_.columns[column].is_known_ahead))
        refuse(row, "has no value in the column " + io::excerpt(layout_.columns[column].name));
  }
  if (const std::optional<std::string> unknown = find_unknown_label(series, first, end))
    throw std::runtime_error(*unknown);
}

void SeriesData::add_forecast_windows(const Note& note) {
  std::vector<Window>& all = windows_[static_cast<size_t>(Part::query)];
  Omissions omissions;
  for (uint32_t index = 0; index < file_.series.size(); ++index) {
    Series& series = file_.series[index];
    try {
      if (series.end < layout_.history)
        throw std::runtime_error(file_.name + " has " + counted(series.end, "row") +
                                 " of history, and the model needs " + std::to_string(layout_.history));
      extend_into_future(series);
      check_last_window(series);
      all.push_back({index, static_cast<uint32_t>(series.end)});
    } catch (const std::runtime_error& error) {
      omissions.add(series, error.what());
    }
  }
  omissions.report("is not forecast", all.size(), note);
  mention_expected_holidays(note);
}

void SeriesData::mention_expected_holidays(const Note& note) const {
  const Calendar& calendar = file_.calendar;
  if (calendar.holidays.rules.empty() || calendar.step_length() > io::ticks::day) return;
  std::set<std::chrono::sys_days> skipped;
  for (const Window window : windows(Part::query))
    for (int64_t row = window.origin; row < window.origin + layout_.horizon; ++row) {
      const auto day_of = [&](int64_t at) { return io::day_of(series_of(window).rows[at].wall()); };
      for (auto day = day_of(row - 1); ++day < day_of(row);)
        if (!calendar.closed_days[io::weekday_of(day)] && calendar.holidays.recurs(day)) skipped.insert(day);
    }
  for (const std::chrono::sys_days day : skipped)
    note("the forecast passes over " +
         io::Clock{.unit = io::Clock::Unit::date}.standard_text({io::midnight_of(day)}) +
         ", which was a holiday in other years");
}

io::Shape SeriesData::row_shape(const fh_tensor& input) const {
  const CsvLayout::Input& source = layout_.require_input(input);
  const auto columns = static_cast<int64_t>(source.columns);
  return source.name.starts_with("static") ? io::Shape{columns}
                                           : io::Shape{layout_.rows_of(source).count, columns};
}

void SeriesData::write(Part part, int64_t example, const fh_tensor& input, std::span<std::byte> row) const {
  const CsvLayout::Input& source = *layout_.find_input(input.name);
  if (part == Part::query && source.name == "target")
    throw std::runtime_error("the input 'target' is not known for a forecast");
  const Window window = windows(part)[example];
  const auto [first, count] = layout_.rows_of(source);
  size_t index = 0;
  for (int64_t i = window.origin + first; i < window.origin + first + count; ++i)
    for (size_t column = source.first_column; column < source.first_column + source.columns; ++column) {
      const double value = series_of(window).value(i, column);
      io::store_real(row, host::dtype_of(input), index++,
                     layout_.columns[column].learns_labels
                         ? static_cast<double>(file_.labels[column].number_of(value))
                         : value);
    }
}

std::optional<io::Shape> SeriesData::prediction_shape() const {
  io::Shape shape{layout_.horizon, static_cast<int64_t>(layout_.targets)};
  if (!layout_.quantiles.empty()) shape.push_back(std::ssize(layout_.quantiles));
  return shape;
}

InputSpreads SeriesData::spreads() const {
  std::vector<Spread> columns(layout_.columns.size());
  for (size_t index = 0; index < file_.series.size(); ++index) {
    const Series& series = file_.series[index];
    for (int64_t row = 0; row < training_end(index); ++row)
      for (size_t column = 0; column < columns.size() && series.rows[row].is_given(); ++column)
        if (const double value = series.value(row, column); !std::isnan(value)) columns[column].add(value);
  }
  InputSpreads spreads;
  for (const CsvLayout::Input& input : layout_.inputs)
    spreads[input.name].assign(columns.begin() + input.first_column,
                               columns.begin() + input.first_column + input.columns);
  return spreads;
}

} // namespace fh::training
