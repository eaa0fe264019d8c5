// Reads series in two passes. The first puts each one's rows in order of time, from which the calendar is
// inferred. The second reads the values, and applies the policies for gaps and empty cells.
#include "runtime/data/series_reader.h"

#include "runtime/data/calendar_inference.h"
#include "runtime/data/csv_numbers.h"
#include "runtime/support/text_file.h"

#include <algorithm>
#include <cmath>

namespace fh::training {
namespace {

using Gaps = SeriesLayout::Gaps;
using Missing = SeriesLayout::Missing;
using TableRows = std::vector<uint32_t>;

/// Counts the lines at which something happened, and remembers the first.
struct LineTally {
  void add(int64_t line) { first_line = count++ == 0 ? line : std::min(first_line, line); }
  std::string text(const std::string& what) const {
    return counted(count, what) + (count == 1 ? ", at line " : ", the first at line ") +
           std::to_string(first_line);
  }

  int64_t count = 0;
  int64_t first_line = 0;
};

class SeriesReader {
public:
  SeriesReader(SeriesFile& file, const SeriesLayout& layout)
      : file_(file), layout_(layout), table_(io::read_file(file.name), file.name, layout.headings()),
        id_column_(layout.headings().size() - layout.id.size()),
        time_column_(id_column_ - layout.time.size()) {}

  void read(fh_dtype dtype, const std::optional<Calendar>& trained, const Note& note) {
    std::ranges::for_each(table_.notes(), note);
    read_timelines();
    if (timelines_.empty()) omissions_.report("is left out", 0, note);
    find_calendar(trained);
    readers_ = column_readers(table_, layout_.columns, layout_.decimal_mark, dtype, file_.clock.has_dots);
    for (const std::optional<ColumnReader>& reader : readers_)
      file_.labels.push_back(reader ? reader->found_labels() : LearntLabels());
    plan_filling();

    const bool hashes_months = file_.clock.unit == io::Clock::Unit::date && common_day_of_month(timelines_);
    for (size_t i = 0; i < timelines_.size(); ++i) {
      Series& series = unread_[i];
      if (succeeds(series, [&] { read_values(series, rows_[i], timelines_[i]); }))
        file_.series.push_back(std::move(series));
      series = {};
      timelines_[i] = std::vector<io::Moment>();
    }
    omissions_.report("is left out", file_.series.size(), note);
    file_.fingerprint = fingerprint(hashes_months);
    mention_policies(note);
    if (dtype != FH_F64) mention_huge_value(note);
  }

private:
  bool succeeds(const Series& series, const auto& work) {
    const int64_t fillable = fillable_rows_;
    try {
      work();
      return true;
    } catch (const std::runtime_error& error) {
      if (layout_.is_strict) throw;
      omissions_.add(series, error.what());
      fillable_rows_ = fillable;
      return false;
    }
  }

  std::map<std::vector<std::string_view>, TableRows> group_rows() const {
    std::map<std::vector<std::string_view>, TableRows> groups;
    std::vector<std::string_view> id(layout_.id.size());
    auto group = groups.end();
    for (size_t row = 0; row < table_.rows(); ++row) {
      for (size_t i = 0; i < id.size(); ++i) id[i] = table_.cell(row, id_column_ + i);
      if (!id.empty() && std::ranges::all_of(id, &std::string_view::empty))
        table_.fail(row, id_column_, "the row names no series");
      if (group == groups.end() || group->first != id) group = groups.try_emplace(id).first;
      group->second.push_back(row);
    }
    return groups;
  }

  void read_timelines() {
    if (!layout_.time.empty())
      times_.emplace(
          table_, time_column_,
          io::TimeReader::Format{layout_.time.size() == 2, layout_.date_style, !layout_.is_evenly_spaced});
    for (auto& group : group_rows()) {
      Series series{.id = {group.first.begin(), group.first.end()}, .columns = layout_.columns.size()};
      std::vector<io::Moment> times;
      if (!succeeds(series, [&] { times = put_in_order(series, group.second); })) continue;
      unread_.push_back(std::move(series));
      rows_.push_back(std::move(group.second));
      timelines_.push_back(std::move(times));
    }
    if (times_) file_.clock = times_->clock();
  }

  /// Rows of the same time keep their order, which is the file's or the reverse.
  static void sort_by_time(TableRows& rows, std::vector<io::Moment>& times, bool is_newest_first) {
    if (std::ranges::is_sorted(times, std::less(), &io::Moment::instant)) return;
    std::vector<std::pair<io::Moment, uint32_t>> pairs(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) pairs[i] = {times[i], rows[i]};
    std::ranges::sort(pairs, std::less(), [&](const auto& pair) {
      return std::pair(pair.first.instant, is_newest_first ? ~pair.second : pair.second);
    });
    for (size_t i = 0; i < rows.size(); ++i) std::tie(times[i], rows[i]) = pairs[i];
  }

  /// Sorts the rows, and gives their times.
  std::vector<io::Moment> put_in_order(Series& series, TableRows& rows) {
    std::vector<io::Moment> times;
    times.reserve(rows.size());
    for (const size_t row : rows)
      times.push_back(times_ ? times_->read(row) : io::Moment{std::ssize(times) + 1});
    if (!times_) return times;

    const bool is_newest_first = times.front().instant > times.back().instant;
    sort_by_time(rows, times, is_newest_first);
    const io::Clock& clock = times_->clock();
    if (clock.has_zone) {
      series.zone = Zone::of_offsets(times);
    } else if (clock.unit == io::Clock::Unit::date && !layout_.is_evenly_spaced &&
               layout_.gaps != Gaps::ignore) {
      series.zone = Zone::settle_local_times(times);
      sort_by_time(rows, times, is_newest_first);
    }

    const auto twice = std::ranges::adjacent_find(times, {}, &io::Moment::instant);
    if (const auto i = twice - times.begin(); twice != times.end() && layout_.gaps != Gaps::ignore)
      table_.fail(rows[i + 1], time_column_,
                  "line " + std::to_string(table_.line(rows[i])) + " has the time " + clock.text(*twice) +
                      R"( too; see data.time, data.series for several series, or data.gaps = "ignore")");
    return times;
  }

  bool fills_gaps() const { return layout_.gaps == Gaps::fill || layout_.gaps == Gaps::zero; }

  void find_calendar(const std::optional<Calendar>& trained) {
    const bool has_dates = file_.clock.unit == io::Clock::Unit::date;
    if (!has_dates &&
        std::ranges::any_of(layout_.columns, [](const Column& column) { return column.feature.has_value(); }))
      table_.fail(0, time_column_, "data.calendar needs dates, and this column has numbers");
    file_.calendar = infer_calendar(timelines_,
                                    {.has_dates = has_dates,
                                     .is_even = layout_.is_evenly_spaced,
                                     .may_have_holidays = !fills_gaps(),
                                     .is_sparse = layout_.gaps == Gaps::zero,
                                     .is_irregular = layout_.gaps == Gaps::ignore,
                                     .holidays = layout_.holidays,
                                     .trained = trained},
                                    file_.name);
    std::map<uint64_t, std::shared_ptr<Calendar>> by_closed_days;
    for (size_t i = 0; i < unread_.size(); ++i) {
      const std::bitset<7> closed = closed_days_of(timelines_[i], file_.calendar);
      std::shared_ptr<Calendar>& shared = by_closed_days[closed.to_ulong()];
      if (!shared) shared = std::make_shared<Calendar>(file_.calendar);
      shared->closed_days = closed;
      unread_[i].calendar = shared;
    }
  }

  /// Counts the rows up to the last one that has a target.
  size_t past_rows(const TableRows& rows) const {
    for (size_t count = rows.size(); count > 0; --count)
      for (size_t column = 0; column < layout_.targets; ++column)
        if (!io::is_missing(table_.cell(rows[count - 1], column))) return count;
    return 0;
  }

  int64_t max_filled_rows() const {
    return (layout_.gaps == Gaps::zero ? 100 : 10) * static_cast<int64_t>(table_.rows());
  }

  /// Filling is limited, so that the huge gap of one mistyped year cannot exhaust the memory, or pass unseen.
  void plan_filling() {
    longest_gap_ = fillable_rows_ = max_filled_rows();
    if (layout_.gaps != Gaps::zero) return;
    longest_gap_ = 1000;
    for (size_t i = 0; i < rows_.size(); ++i) {
      longest_gap_ = std::max(longest_gap_, 10 * std::ssize(rows_[i]));
      const size_t past = past_rows(rows_[i]);
      if (past > 0 && (!present_ || timelines_[i][past - 1].instant > present_->instant))
        present_ = timelines_[i][past - 1];
    }
  }

  [[noreturn]] void refuse_gap(size_t row, io::Moment from, io::Moment to, const std::string& problem) const {
    table_.fail(row, time_column_,
                "the time goes from " + file_.clock.text(from) + " to " + file_.clock.text(to) + problem);
  }

  /// Appends rows for the steps before `time`, or up to it.
  void fill_until(Series& series, io::Moment time, bool includes_it, size_t row) {
    const io::Moment from = series.rows.back();
    for (int64_t filled = 0;; ++filled) {
      const io::Moment next = series.next_time();
      if (file_.calendar.compare(next, time) >= (includes_it ? 1 : 0)) return;
      if (filled == longest_gap_ || fillable_rows_-- == 0)
        refuse_gap(row, from, time,
                   ", and filling that would make too many rows; this file may get " +
                       std::to_string(max_filled_rows()) + " in all, and " + std::to_string(longest_gap_) +
                       " in one gap");
      const bool is_zero =
          present_ && series.end == std::ssize(series.rows) && file_.calendar.compare(next, *present_) <= 0;
      series.append_row(next, layout_);
      if (!is_zero) continue;
      std::fill_n(series.values.end() - series.columns, layout_.targets, 0);
      series.rows.back().measured = true;
      ++series.end;
    }
  }

  /// A row that comes before the next step still follows without a gap, if it or the row before lies at a
  /// time that is usually closed.
  static bool is_next(const Series& series, io::Moment time) {
    const Calendar& calendar = *series.calendar;
    const int order = calendar.compare(time, calendar.next(series.rows.back()));
    return order == 0 || (order < 0 && !(calendar.is_open(time) && calendar.is_open(series.rows.back())));
  }

  /// Applies the policy for gaps between the end of the series and `row`. It returns whether `row` then
  /// follows without a gap.
  bool bridge_gap(Series& series, size_t row, io::Moment time) {
    if (series.rows.empty() || layout_.gaps == Gaps::ignore || is_next(series, time)) return true;
    gaps_.add(table_.line(row));
    if (layout_.gaps == Gaps::skip) return false;
    const io::Moment from = series.rows.back();
    if (layout_.gaps == Gaps::refuse) refuse_gap(row, from, time, R"(, and data.gaps is "refuse")");
    fill_until(series, time, false, row);
    if (!is_next(series, time)) refuse_gap(row, from, time, ", which is no whole number of steps to fill");
    return true;
  }

  double in_place_of_empty_cell(const Series& series, size_t row, size_t column) {
    if (layout_.missing == Missing::refuse)
      readers_[column]->fail(
          row, R"(the cell has no value; give it one, or set data.missing to "skip" or "fill")");
    empty_cells_.add(table_.line(row));
    const bool carries = layout_.missing == Missing::fill && !series.rows.empty();
    return carries ? series.value(std::ssize(series.rows) - 1, column) : std::nan("");
  }

  void read_values(Series& series, const TableRows& rows, std::span<const io::Moment> times) {
    const size_t past = past_rows(rows);
    if (past == 0) table_.fail(rows[0], 0, "the series has no value here or in any other row");
    series.rows.reserve(rows.size() + layout_.horizon);
    series.values.reserve(series.rows.capacity() * series.columns);
    for (size_t i = 0; i < rows.size(); ++i) {
      const size_t row = rows[i];
      Series::Row added{times[i], bridge_gap(series, row, times[i]), true,
                        static_cast<int32_t>(table_.line(row))};
      for (size_t column = 0; column < series.columns; ++column) {
        const double value = readers_[column] ? readers_[column]->read(row)
                                              : feature_of(*layout_.columns[column].feature, times[i]);
        const bool is_empty = std::isnan(value);
        if (is_empty && column < layout_.targets) added.measured = false;
        series.values.push_back(is_empty && i < past ? in_place_of_empty_cell(series, row, column) : value);
      }
      series.rows.push_back(added);
      if (i < past) series.end = std::ssize(series.rows);
    }
    // An item that has not sold for a week has had a week of zeros.
    if (present_ && past == rows.size()) fill_until(series, *present_, true, rows.back());
  }

  /// Checkpoints of version 1 hold this hash too, which fixes the form that it takes times in.
  std::string fingerprint(bool hashes_months) const {
    const auto text_of = [&](io::Moment time) {
      if (file_.clock.is_compact) return file_.clock.text(time);
      return std::to_string(hashes_months ? io::months_until(io::day_of(time.instant)) : time.instant);
    };
    Hash hash;
    for (const Series& series : file_.series) {
      hash.add(series.name()).add(std::as_bytes(std::span(series.values)));
      for (const Series::Row& row : series.rows) hash.add(text_of(row) + (row.measured ? "" : " unmeasured"));
    }
    for (const LearntLabels& labels : file_.labels)
      for (const std::string& label : labels.in_file()) hash.add(label);
    return hash.text();
  }

  void mention_policies(const Note& note) const {
    const std::string left_out = "windows that hold one are left out";
    const std::string filled =
        layout_.gaps == Gaps::zero ? "the targets are 0 there" : "the row before is carried through";
    if (gaps_.count > 0)
      note(file_.name + " has " + gaps_.text("gap") + " among its " + file_.calendar.name() + "; " +
           (fills_gaps() ? filled : left_out) + " (data.gaps)");
    if (empty_cells_.count > 0)
      note(file_.name + " has " + empty_cells_.text("empty cell") + "; " +
           (layout_.missing == Missing::fill ? "the value before is carried forward" : left_out) +
           " (data.missing)");
  }

  /// This is no error, since weights with fitted statistics scale such a value without squaring it.
  void mention_huge_value(const Note& note) const {
    const auto is_huge = [](double value) { return std::abs(value) > 1e18; };
    for (const Series& series : file_.series) {
      const size_t at = std::ranges::find_if(series.values, is_huge) - series.values.begin();
      if (at == series.values.size()) continue;
      note(file_.name + ", line " + std::to_string(series.rows[at / series.columns].line) + ": " +
           io::excerpt(layout_.columns[at % series.columns].name) +
           " is over 1e18, so a window's scaling may overflow f32 and give no forecast; use a larger unit");
      return;
    }
  }

  SeriesFile& file_;
  const SeriesLayout& layout_;
  io::CsvTable table_;
  size_t id_column_;
  size_t time_column_;
  std::optional<io::TimeReader> times_;
  std::vector<std::optional<ColumnReader>> readers_;

  // These three have an element for each series whose times are sound.
  std::vector<Series> unread_;
  std::vector<TableRows> rows_;
  std::vector<std::vector<io::Moment>> timelines_;

  std::optional<io::Moment> present_; ///< where gaps are zeros, the last time that has a target in any series
  int64_t fillable_rows_ = 0;
  int64_t longest_gap_ = 0;
  LineTally gaps_;
  LineTally empty_cells_;
  Omissions omissions_;
};

} // namespace

void read_series_file(SeriesFile& file, const SeriesLayout& layout, fh_dtype dtype,
                      const std::optional<Calendar>& trained, const Note& note) {
  SeriesReader(file, layout).read(dtype, trained, note);
}

} // namespace fh::training
