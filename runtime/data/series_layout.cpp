#include "runtime/data/series_layout.h"

#include "runtime/data/csv_numbers.h"

#include <algorithm>

namespace fh::training {
namespace {

constexpr int64_t max_window = 10'000'000;

int64_t window_length(const Options& options, const std::string& key) {
  const std::optional<int64_t> length = options.integer(key, 1, max_window);
  if (!length) refuse_setting(key, "is missing");
  return *length;
}

std::optional<io::Moment> date_in_setting(const std::string& text) {
  const std::string lowered = io::lower_case(text);
  for (const io::DateStyle style : {io::DateStyle::day_first, io::DateStyle::month_first})
    if (const auto fields = io::TimeFields::of_moment(lowered, style); fields && fields->moment())
      return fields->moment();
  return std::nullopt;
}

std::set<std::chrono::sys_days> read_holidays(const Options& options) {
  std::set<std::chrono::sys_days> days;
  for (const std::string& text : options.list("data.holidays")) {
    const std::optional<io::Moment> date = text.find('-') == 4 ? date_in_setting(text) : std::nullopt;
    if (!date)
      refuse_setting("data.holidays", "must list dates such as 2024-12-25, not " + io::excerpt(text));
    days.insert(io::day_of(date->wall()));
  }
  return days;
}

} // namespace

SeriesLayout::SeriesLayout(const Options& options)
    : CsvLayout(options, "data.series"), targets(options.list("data.targets").size()),
      history(window_length(options, "data.history")), horizon(window_length(options, "data.horizon")),
      quantiles(options.numbers("data.quantiles")), time(options.list("data.time")),
      gaps(options.choice<Gaps>("data.gaps", {"skip", "refuse", "fill", "ignore", "zero"})),
      missing(options.choice<Missing>("data.missing", {"refuse", "skip", "fill"})),
      is_strict(gaps == Gaps::refuse || options.text("data.missing") == "refuse"),
      date_style(options.choice<io::DateStyle>("data.dates", {"auto", "day-first", "month-first", "serial"})),
      is_evenly_spaced(options.choice<bool>("data.spacing", {"calendar", "even"})),
      holidays(read_holidays(options)) {
  if (time.size() > 2) refuse_setting("data.time", "must be one column, or a date and a time of day");
  if (std::ranges::any_of(quantiles, [](double q) { return q <= 0 || q >= 1; }))
    refuse_setting("data.quantiles", "must lie between 0 and 1");
  if (targets == 0) refuse_setting("data.targets", "is missing");
  for (const char* key : {"data.label", "data.numbers", "data.categorical", "data.id"})
    if (!options.list(key).empty()) refuse_setting(key, "is for a table, and the model is of a series");
  if (gaps == Gaps::zero && time.empty())
    refuse_setting("data.gaps", "can fill in zeros only with data.time");

  add_columns(options, "past", "data.targets", false);
  add_columns(options, "past", "data.observed", false);
  add_columns(options, "past_categories", "data.observed_categories", true);
  add_columns(options, "known", "data.known", false);
  add_columns(options, "known_categories", "data.known_categories", true);
  add_calendar_features(options);
  add_columns(options, "static", "data.static", false);
  add_columns(options, "static_categories", "data.static_categories", true);
  inputs.push_back({"target", 0, targets});
  for (const Column& column : columns)
    if (column.is_known_ahead && !column.feature &&
        std::ranges::count(std::span(columns).first(targets), column.name, &Column::name) > 0)
      refuse_setting("data.targets",
                     "names " + io::excerpt(column.name) + ", which cannot also be known ahead");
  read_split(options);
}

void SeriesLayout::add_calendar_features(const Options& options) {
  for (const std::string& name : options.list("data.calendar")) {
    if (time.empty()) refuse_setting("data.calendar", "needs a column of dates, which data.time names");
    const auto feature = Options(io::Settings{{"data.calendar", name}})
                             .choice<CalendarFeature>("data.calendar", {"minute", "hour", "weekday", "day",
                                                                        "week", "month", "quarter"});
    add_column("known_categories", {.name = name, .is_known_ahead = true, .feature = feature});
  }
}

void SeriesLayout::read_split(const Options& options) {
  const std::vector<std::string> given = options.list("data.split");
  const auto is_amount = [](const std::string& text) { return io::parse_number(text).has_value(); };
  // Two numbers are times too, unless they can only be shares of which one was forgotten.
  const auto is_share = [](const std::string& text) { return io::parse_number(text).value_or(1) < 1; };
  if (given.size() == 2 ? std::ranges::all_of(given, is_share) : std::ranges::all_of(given, is_amount)) {
    split.emplace(options, Kind::series);
    if (const int64_t rows = split->training_count().value_or(INT64_MAX);
        rows < history + horizon && gaps != Gaps::fill)
      refuse_setting("data.split", "gives training " + counted(rows, "row") + ", and one window takes " +
                                       std::to_string(history + horizon));
    return;
  }
  const auto is_time = [&](const std::string& text) { return is_amount(text) || date_in_setting(text); };
  if (given.size() < 2 || given.size() > 3 || !std::ranges::all_of(given, is_time))
    refuse_setting(
        "data.split",
        "must give three shares, three counts, or the dates at which validation and the test begin");
  if (time.empty()) refuse_setting("data.split", "gives times, so data.time must name their column");
  const auto is_standard = [](const std::string& text) { return text.find('-') == 4; };
  if (std::ranges::all_of(given, is_standard) && !std::ranges::is_sorted(given))
    refuse_setting("data.split", "must give its times in order");
  split_times = given;
}

SeriesLayout::Rows SeriesLayout::rows_of(const Input& input) const {
  if (input.name == "target") return {0, horizon};
  if (input.name.starts_with("static")) return {-1, 1};
  return {-history, input.name.starts_with("known") ? history + horizon : history};
}

std::vector<std::string> SeriesLayout::headings() const {
  std::vector<std::string> names;
  for (const Column& column : columns)
    if (!column.feature) names.push_back(column.name);
  names.insert(names.end(), time.begin(), time.end());
  names.insert(names.end(), id.begin(), id.end());
  return names;
}

bool SeriesLayout::looks_ahead() const {
  return std::ranges::any_of(columns,
                             [](const Column& column) { return column.is_known_ahead && !column.feature; });
}

} // namespace fh::training
