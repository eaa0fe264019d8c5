// Calendars, as the times of a forecast show them. The expected dates were looked up in Python's datetime and
// zoneinfo.
#include "tests/runtime/train/toy_trainee.h"

#include <chrono>

namespace fh::test {
namespace {

using namespace std::chrono;

std::string iso(sys_days day) {
  const year_month_day date(day);
  std::array<char, 40> text{};
  std::snprintf(text.data(), text.size(), "%04d-%02u-%02u", static_cast<int>(date.year()),
                static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
  return text.data();
}

bool is_weekday(sys_days day) { return weekday(day).iso_encoding() <= 5; }

Arguments days_between(sys_days first, sys_days last, const std::function<bool(sys_days)>& is_kept) {
  Arguments times;
  for (sys_days day = first; day <= last; day += days(1))
    if (is_kept(day)) times.push_back(iso(day));
  return times;
}

struct Dated : ToyForecaster {
  Dated() { configure("data.split = [1, 0, 0]\ntrain.steps = 1"); }

  void write_times(const Arguments& times) const {
    Arguments rows{"when,y,x"};
    for (const std::string& time : times)
      rows.push_back('"' + time + "\"," + std::to_string(rows.size() % 7) + ",0");
    write_data(rows);
  }

  /// Gives the two times of a forecast from the weights "run".
  std::string next_times() const {
    const std::string csv = output(predict("run"));
    const size_t first = csv.find('\n') + 1, second = csv.find('\n', first) + 1;
    return csv.substr(first, csv.rfind(',', second) - first) + " | " +
           csv.substr(second, csv.rfind(',') - second);
  }

  void check(const Arguments& times, const std::string& calendar, const std::string& next) const {
    write_times(times);
    const Outcome outcome = run(train("run", {"--overwrite"}));
    CHECK_THAT(outcome.err, contains("1 series of " + calendar + "\n") && !contains("gap"));
    CHECK(next_times() == next);
  }
};

TEST_CASE_METHOD(Dated, "weekdays go on after the weekend, and after holidays that recur or are listed") {
  check(days_between(2024y / 1 / 1, 2024y / 6 / 21, is_weekday), "weekdays", "2024-06-24 | 2024-06-25");

  const Arguments closed{"2022-04-15", "2022-11-24", "2023-04-07", "2023-11-23", "2023-06-07", "2024-03-29"};
  const auto trades = [&](sys_days day) {
    return is_weekday(day) && std::ranges::count(closed, iso(day)) == 0;
  };
  check(days_between(2022y / 1 / 3, 2024y / 11 / 26, trades), "weekdays with 6 holidays",
        "2024-11-27 | 2024-11-29");
  // A file too short to show a weekend, let alone Good Friday, gets the model's calendar.
  write_times({"2025-04-15", "2025-04-16", "2025-04-17"});
  CHECK(next_times() == "2025-04-21 | 2025-04-22");
  CHECK_THAT(run(predict("run")).err, contains("passes over 2025-04-18"));
  configure("data.holidays = [2025-04-21]");
  CHECK(next_times() == "2025-04-22 | 2025-04-23");
}

TEST_CASE_METHOD(Dated, "absences at random make no rule, though two of them agree") {
  const Arguments absent{"2022-05-27", "2023-05-26", "2022-02-08", "2022-08-17", "2023-03-01", "2023-10-12"};
  write_times(days_between(2022y / 1 / 3, 2024y / 5 / 23, [&](sys_days day) {
    return is_weekday(day) && std::ranges::count(absent, iso(day)) == 0;
  }));
  CHECK_THAT(run(train("run")).err, contains("6 holidays (if an absent day means 0"));
  CHECK(next_times() == "2024-05-24 | 2024-05-27");
}

TEST_CASE_METHOD(Dated, "a file with stray rows on closed days suits the model that it trained") {
  configure("data.gaps = 'zero'");
  write_times(days_between(2022y / 1 / 3, 2024y / 1 / 1, [](sys_days day) {
    return weekday(day) == Monday || (day - sys_days(2022y / 1 / 3)).count() % 32 == 1;
  }));
  REQUIRE(run(train("run")).status == 0);
  CHECK(run(predict("run")).status == 0);
}

TEST_CASE_METHOD(Dated, "each series keeps to its own weekdays") {
  configure("data.series = 'shop'");
  const auto write_shops = [&](const std::vector<unsigned>& days_a_week) {
    Arguments rows{"shop,when,y,x"};
    for (const unsigned count : days_a_week)
      for (const std::string& time : days_between(2024y / 1 / 1, 2024y / 3 / 29, [&](sys_days day) {
             return weekday(day).iso_encoding() <= count;
           }))
        rows.push_back(std::to_string(count) + "," + time + "," + std::to_string(rows.size() % 7) + ",0");
    write_data(rows);
  };
  write_shops({5, 6, 7});
  CHECK_THAT(run(train("run")).err, !contains("gap"));
  CHECK_THAT(output(predict("run")), contains("5,2024-04-01") && contains("5,2024-04-02") &&
                                         contains("6,2024-03-30") && contains("6,2024-04-01") &&
                                         contains("7,2024-03-31"));
  write_shops({6});
  CHECK(next_times() == "6,2024-03-30 | 6,2024-04-01");
}

TEST_CASE_METHOD(Dated, "a week may have any closed days, and a day opening hours") {
  const auto is_open = [](sys_days day) { return weekday(day) != Sunday; };
  check(days_between(2024y / 1 / 1, 2024y / 3 / 1, is_open), "days but for Sunday",
        "2024-03-02 | 2024-03-04");
  Arguments times;
  for (const std::string& day : days_between(2024y / 1 / 1, 2024y / 1 / 19, is_weekday))
    for (const char* time : {" 9:30", " 10:00", " 10:30"}) times.push_back(day + time);
  check(times, "steps of 30 minutes in opening hours on weekdays", "2024-01-22 9:30 | 2024-01-22 10:00");
}

TEST_CASE_METHOD(Dated, "months, quarters and years keep their day") {
  const auto is_last_weekday = [](sys_days day) {
    const sys_days next = day + days(weekday(day) == Friday ? 3 : 1);
    return is_weekday(day) && year_month_day(next).month() != year_month_day(day).month();
  };
  check(days_between(2020y / 1 / 1, 2023y / 11 / 30, is_last_weekday), "last business days of months",
        "2023-12-29 | 2024-01-31");
  check({"2022-09-30", "2022-12-31", "2023-03-31", "2023-06-30", "2023-09-30"}, "ends of quarters",
        "2023-12-31 | 2024-03-31");
  check({"2017-12-29", "2018-12-31", "2019-12-31", "2020-12-31", "2021-12-31"}, "last business days of years",
        "2022-12-30 | 2023-12-29");
  check({"2023-09-30", "2023-10-30", "2023-11-30", "2023-12-30", "2024-01-30"}, "months",
        "2024-02-29 | 2024-03-30");
}

TEST_CASE_METHOD(Dated, "a forecast's times are spelled as the file's") {
  check({"202307", "202308", "202309", "202310", "202311"}, "starts of months", "202312 | 202401");
  check({"1970Q1", "1970Q2", "1970Q3", "1970Q4", "1971Q1"}, "starts of quarters", "1971Q2 | 1971Q3");
  check({"Jul-05", "Aug-05", "Sep-05", "Oct-05", "Nov-05"}, "starts of months", "Dec-05 | Jan-06");
  check({"2020-W48", "2020-W49", "2020-W50", "2020-W51", "2020-W52"}, "weeks", "2020-W53 | 2021-W01");
  check({"202147", "202148", "202149", "202150", "202151"}, "weeks", "202152 | 202201");
  check({"12/26/68", "12/27/68", "12/28/68", "12/29/68", "12/30/68"}, "days", "12/31/68 | 01/01/69");
  check({"2/29/24 6:00 PM", "2/29/24 7:00 PM", "2/29/24 8:00 PM", "2/29/24 9:00 PM", "2/29/24 10:00 PM"},
        "hours", "2/29/24 11:00 PM | 3/1/24 12:00 AM");
  check({"April 26th, 2024", "April 27th, 2024", "April 28th, 2024", "April 29th, 2024", "April 30th, 2024"},
        "days", R"("May 1st, 2024" | "May 2nd, 2024")");
}

TEST_CASE_METHOD(Dated, "daylight saving makes no gap, and the forecast's clock changes with it") {
  Arguments times;
  for (const std::string& day : days_between(2024y / 3 / 1, 2024y / 10 / 26, [](sys_days) { return true; }))
    times.push_back(day + (day <= "2024-03-31" ? "T00:00+01:00" : "T00:00+02:00"));
  check(times, "days", "2024-10-27T00:00+02:00 | 2024-10-28T00:00+01:00");
  check({"2024-06-01 00:00-04:00", "2024-07-01 00:00-04:00", "2024-08-01 00:00-04:00",
         "2024-09-01 00:00-04:00", "2024-10-01 00:00-04:00", "2024-11-01 00:00-04:00",
         "2024-12-01 00:00-05:00"},
        "starts of months", "2025-01-01 00:00-05:00 | 2025-02-01 00:00-05:00");
  check({"27.10.2024 00:00", "27.10.2024 01:00", "27.10.2024 02:00", "27.10.2024 02:00", "27.10.2024 03:00"},
        "hours", "27.10.2024 04:00 | 27.10.2024 05:00");
  check({"2024-03-10 00:00", "2024-03-10 01:00", "2024-03-10 03:00", "2024-03-10 04:00", "2024-03-10 05:00"},
        "hours", "2024-03-10 06:00 | 2024-03-10 07:00");
}

TEST_CASE_METHOD(Dated, "a model of months refuses hours, and one of weekdays refuses whole weeks") {
  check({"2023-07", "2023-08", "2023-09", "2023-10", "2023-11"}, "starts of months", "2023-12 | 2024-01");
  write_data(lines());
  CHECK_THAT(error(predict("run")), contains("are hours, but the model was trained on starts of months"));
  check(days_between(2024y / 1 / 1, 2024y / 1 / 31, is_weekday), "weekdays", "2024-02-01 | 2024-02-02");
  write_times(days_between(2024y / 1 / 1, 2024y / 1 / 31, [](sys_days) { return true; }));
  CHECK_THAT(error(predict("run")), contains("are days, but the model was trained on weekdays"));
}

TEST_CASE_METHOD(Dated, "even spacing takes a weekend for a gap") {
  write_times(days_between(2024y / 1 / 1, 2024y / 1 / 26, is_weekday));
  CHECK_THAT(run(train("run", {"--set", "data.spacing=even", "--set", "data.gaps=fill"})).err,
             contains("3 gaps"));
  CHECK(next_times() == "2024-01-27 | 2024-01-28");
}

} // namespace
} // namespace fh::test
