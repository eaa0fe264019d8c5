#include "runtime/data/series_layout.h"

#include "runtime/session/tables.h"
#include "runtime/settings/command_settings.h"

#include <algorithm>

namespace fh::training {
namespace {

constexpr int64_t max_window = 10'000'000;

int64_t window_length(const Options& options, const std::string& key) {
  const std::optional<int64_t> length = options.integer(key, 1, max_window);
  if (!length) refuse_setting(key, "is missing");
  return *length;
}

void read_categories(const Options& options, SeriesLayout::Column& column) {
  const std::string key = "data.categories." + column.name;
  if (options.all().contains(key)) {
    column.categories = *options.integer(key, 1, INT32_MAX);
    return;
  }
  column.labels = options.list(key);
  column.categories = std::ssize(column.labels);
  if (column.labels.empty()) refuse_setting(key, "is missing: it gives the number of values, or lists them");
}

} // namespace

SeriesLayout::SeriesLayout(const Options& options)
    : history(window_length(options, "data.history")), horizon(window_length(options, "data.horizon")),
      quantiles(options.numbers("data.quantiles")),
      scaling(options.choice<Scaling>("data.scaling", {io::default_scaling, "none"})),
      time(options.list("data.time")), id(options.text("data.series")),
      gaps(options.choice<Gaps>("data.gaps", {"skip", "refuse", "fill", "ignore"})),
      missing(options.choice<Missing>("data.missing", {"refuse", "skip", "fill"})),
      date_style(
          options.choice<io::DateStyle>("data.dates", {"auto", "day-first", "month-first", "serial"})) {
  if (const int mark = options.choice<int>("data.decimal", {"auto", "point", "comma"}); mark > 0)
    decimal_mark = mark == 1 ? '.' : ',';
  if (time.size() > 2) refuse_setting("data.time", "must be one column, or a date and a time of day");
  if (std::ranges::any_of(quantiles, [](double q) { return q <= 0 || q >= 1; }))
    refuse_setting("data.quantiles", "must lie between 0 and 1");

  add_input(options, "past", {"targets", "observed"});
  add_input(options, "past_categories", {"observed_categories"});
  for (const std::string name : {"known", "known_categories", "static", "static_categories"})
    add_input(options, name, {name});

  targets = options.list("data.targets").size();
  if (targets == 0) refuse_setting("data.targets", "is missing");
  inputs.push_back({"target", 0, targets, 0, horizon});
  for (const Column& column : columns)
    if (column.is_known_ahead &&
        std::ranges::count(std::span(columns).first(targets), column.name, &Column::name) > 0)
      refuse_setting("data.targets",
                     "names " + io::excerpt(column.name) + ", which cannot also be known ahead");
}

void SeriesLayout::add_input(const Options& options, const std::string& name,
                             const std::vector<std::string>& keys) {
  const bool is_known = name.starts_with("known");
  Input input{name, columns.size(), 0, -history, is_known ? history + horizon : history};
  if (name.starts_with("static")) input = {name, columns.size(), 0, -1, 1, true};
  for (const std::string& key : keys)
    for (const std::string& heading : options.list("data." + key)) {
      Column& column = columns.emplace_back(Column{heading, is_known});
      if (name.ends_with("_categories")) read_categories(options, column);
      ++input.columns;
    }
  if (input.columns > 0) inputs.push_back(input);
}

const SeriesLayout::Input* SeriesLayout::find_input(std::string_view name) const {
  return host::find_named(std::span(inputs), name);
}

} // namespace fh::training
