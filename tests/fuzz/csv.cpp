// One letter for each choice among the settings under `data.`, and then a CSV file of time series.
#include "runtime/data/series.h"
#include "tests/fuzz/target.h"

#include <cmath>

namespace fh::fuzz {
namespace {

training::SeriesLayout layout_for(std::string_view letters) {
  std::vector<fh_setting> options{{"data.history", "2"}, {"data.horizon", "1"}, {"data.targets", "y"}};
  const auto choose = [&](const char* key, const std::vector<const char*>& values) {
    const size_t choice = letters.empty() ? 0 : (letters[0] & 15) % values.size();
    letters.remove_prefix(letters.empty() ? 0 : 1);
    options.push_back({key, values[choice]});
    return choice;
  };
  if (choose("data.time.0", {"t", nullptr, "t"}) == 2) options.push_back({"data.time.1", "h"});
  choose("data.series", {nullptr, "id"});
  choose("data.gaps", {"skip", "refuse", "fill", "ignore", "zero"});
  choose("data.missing", {"refuse", "skip", "fill"});
  choose("data.dates", {"auto", "day-first", "month-first", "serial"});
  choose("data.decimal", {"auto", "point", "comma"});
  choose("data.known_categories", {nullptr, "h", "c", "id"});
  options.insert(options.end(),
                 {{"data.categories.h", "24"}, {"data.categories.c.0", "a"}, {"data.categories.c.1", "3"}});
  return training::SeriesLayout(training::Options(options, false));
}

} // namespace

void exercise(std::string_view input) {
  const std::vector<std::string_view> parts = parts_of(input, 2);
  const training::SeriesFile file(scratch_file("data.csv", parts[1]), layout_for(parts[0]), FH_F32,
                                  [](const std::string&) {});
  for (const training::Series& series : file.series) {
    check(series.values.size() == series.rows.size() * series.columns, "each row has every column");
    check(series.end > 0 && series.end <= std::ssize(series.rows), "a series has a past");
    for (const double value : series.values) check(!std::isinf(static_cast<float>(value)), "values fit f32");
    io::csv_text(series.name());
    file.clock.text(series.next_time());
  }
}

} // namespace fh::fuzz
