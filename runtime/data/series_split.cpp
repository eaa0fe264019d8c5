#include "runtime/data/series_split.h"

#include "runtime/session/seeding.h"

#include <algorithm>

namespace fh::training {
namespace {

using Cutoffs = std::array<io::Cutoff, 3>;
constexpr io::Cutoff never{INT64_MAX};

std::span<const Series::Row> past_of(const Series& series) {
  return std::span(series.rows).first(series.end);
}

/// Splits the rows that the file gives, so that the parts stay put whatever is done about gaps.
Split::Bounds bounds_by_order(const Series& series, const Split& split, const std::string& what) {
  std::vector<int64_t> given;
  for (int64_t row = 0; row < series.end; ++row)
    if (series.rows[row].is_given()) given.push_back(row);
  Split::Bounds bounds = split.bounds(std::ssize(given), what);
  given.push_back(series.end);
  for (int64_t& bound : bounds) bound = given[bound];
  return bounds;
}

/// Shares are of all the rows together, and counts are of distinct times.
Cutoffs cutoffs_by_amounts(const SeriesFile& file, const Split& split) {
  const io::Cutoff scale{.has_zone = file.clock.has_zone};
  std::vector<int64_t> times;
  for (const Series& series : file.series)
    for (const Series::Row& row : past_of(series))
      if (row.is_given()) times.push_back(scale.time_of(row));
  std::ranges::sort(times);
  if (split.training_count()) times.erase(std::unique(times.begin(), times.end()), times.end());
  const Split::Bounds bounds = split.bounds(std::ssize(times), "times of " + file.name);

  Cutoffs cutoffs{never, never, never};
  for (size_t part = 0; part < cutoffs.size(); ++part) {
    const auto wanted = times.begin() + bounds[part + 1];
    if (wanted == times.end()) continue;
    const auto [first, after] = std::ranges::equal_range(times, *wanted);
    if (const auto nearest = wanted - first < after - wanted ? first : after; nearest != times.end())
      cutoffs[part] = {*nearest, scale.has_zone};
  }
  return cutoffs;
}

Cutoffs cutoffs_by_times(const SeriesFile& file, std::span<const std::string> texts) {
  Cutoffs cutoffs{never, never, never};
  for (size_t part = 0; part < texts.size(); ++part) {
    const std::optional<io::Cutoff> cutoff = file.clock.parse(texts[part]);
    if (!cutoff)
      refuse_setting("data.split", "has " + io::excerpt(texts[part]) + ", and the times of " + file.name +
                                       " are such as " + file.clock.standard_text(file.series[0].rows[0]));
    if (part > 0 && cutoff->time < cutoffs[part - 1].time)
      refuse_setting("data.split", "must give its times in order");
    cutoffs[part] = *cutoff;
  }
  return cutoffs;
}

/// A row with no time is known by a rolling hash of the targets of the `history` rows that end with it.
std::vector<uint64_t> row_hashes(const Series& series, const SeriesLayout& layout) {
  constexpr uint64_t factor = 0x9E3779B97F4A7C15;
  const auto hash_of = [&](int64_t row) {
    return host::random_bits(Hash().add(std::as_bytes(series.row_values(row).first(layout.targets))).value(),
                             0);
  };
  std::vector<uint64_t> hashes(series.end);
  uint64_t rolling = 0, oldest_weight = 1;
  for (int64_t row = 0; row < series.end; ++row) {
    rolling = rolling * factor + hash_of(row);
    if (row < layout.history)
      oldest_weight *= factor;
    else
      rolling -= hash_of(row - layout.history) * oldest_weight;
    hashes[row] = rolling;
  }
  return hashes;
}

} // namespace

std::vector<Split::Bounds> split_series(const SeriesFile& file, const SeriesLayout& layout) {
  std::vector<Split::Bounds> all;
  if (layout.split && (layout.split->goes_by_order() || layout.time.empty() || file.series.size() == 1)) {
    // A series that is too short for the counts is in no part, unless all are.
    for (size_t too_short = 0; const Series& series : file.series) {
      try {
        all.push_back(bounds_by_order(series, *layout.split, "rows of " + file.name));
      } catch (const std::runtime_error&) {
        if (++too_short == file.series.size()) throw;
        all.emplace_back();
      }
    }
    return all;
  }
  const Cutoffs cutoffs =
      layout.split ? cutoffs_by_amounts(file, *layout.split) : cutoffs_by_times(file, layout.split_times);
  for (const Series& series : file.series) {
    Split::Bounds& bounds = all.emplace_back();
    for (size_t part = 0; part < cutoffs.size(); ++part) {
      const auto is_later = [&](const Series::Row& row) {
        return cutoffs[part].time_of(row) >= cutoffs[part].time;
      };
      const std::span<const Series::Row> rest = past_of(series).subspan(bounds[part]);
      bounds[part + 1] = bounds[part] + (std::ranges::find_if(rest, is_later) - rest.begin());
    }
  }
  return all;
}

void record_seen_rows(const SeriesFile& file, const SeriesLayout& layout,
                      std::span<const Split::Bounds> bounds, Fitted& fitted) {
  std::vector<uint64_t> hashes;
  const auto widen = [&](std::string& edge, io::Moment time, int direction) {
    const std::optional<io::Cutoff> old = file.clock.parse(edge);
    if (!old || (direction > 0 ? old->time_of(time) > old->time : old->time_of(time) < old->time))
      edge = file.clock.standard_text(time);
  };
  for (size_t i = 0; i < bounds.size(); ++i) {
    const Series& series = file.series[i];
    const int64_t seen = bounds[i][static_cast<size_t>(Part::test)];
    if (layout.time.empty()) {
      const std::vector<uint64_t> all = row_hashes(series, layout);
      hashes.insert(hashes.end(), all.begin(), all.begin() + seen);
    } else if (seen > 0) {
      widen(fitted.seen_from, series.rows[0], -1);
      widen(fitted.seen_until, series.rows[seen - 1], 1);
    }
  }
  fitted.add_seen(std::move(hashes));
}

std::vector<bool> find_seen_rows(const Series& series, const SeriesFile& file, const SeriesLayout& layout,
                                 const Fitted& fitted) {
  std::vector<bool> is_seen;
  if (layout.time.empty() || fitted.seen_until.empty()) {
    for (const uint64_t hash : row_hashes(series, layout)) is_seen.push_back(fitted.has_seen(hash));
    return is_seen;
  }
  const std::optional<io::Cutoff> from = file.clock.parse(fitted.seen_from),
                                  until = file.clock.parse(fitted.seen_until);
  if (!from || !until)
    throw std::runtime_error("the model was trained up to " + fitted.seen_until +
                             ", which cannot be compared with the times of " + file.name);
  for (const Series::Row& row : past_of(series))
    is_seen.push_back(from->time_of(row) >= from->time && until->time_of(row) <= until->time);
  return is_seen;
}

} // namespace fh::training
