#include "runtime/data/split.h"
#include "tests/support/catch.h"

#include <algorithm>

namespace fh::test {
namespace {

using training::Part;

/// Splits 200 rows that are sorted by class: 100 of the first, 60 of the second and 40 of the third.
training::RowSplit sorted_rows(const io::Settings& settings) {
  const training::Options options(settings);
  const fh_model model{};
  const fh_entry entry{};
  training::Fitted fitted;
  const auto class_of = [](int64_t row) { return (row < 100 ? 0 : 1) + (row < 160 ? 0 : 1); };
  return {{"rows", model, entry, options}, training::Kind::table, {200, class_of}, fitted};
}

TEST_CASE("each class has its share of every part, however the rows are sorted") {
  const training::RowSplit split = sorted_rows({});
  std::vector<int64_t> all;
  for (const auto& [part, percent] :
       {std::pair(Part::training, 70), {Part::validation, 15}, {Part::test, 15}}) {
    const std::vector<int64_t>& rows = split.rows(part);
    CHECK(std::ssize(rows) == 2 * percent);
    CHECK(std::ranges::count_if(rows, [](int64_t row) { return row < 100; }) == percent);
    CHECK(std::ranges::count_if(rows, [](int64_t row) { return row >= 160; }) == 40 * percent / 100);
    CHECK(rows.front() < 50);
    all.insert(all.end(), rows.begin(), rows.end());
  }
  std::ranges::sort(all);
  CHECK(all == split.rows(Part::query));
}

TEST_CASE("a split by order takes consecutive rows") {
  CHECK(sorted_rows({{"data.split_by", "order"}}).rows(Part::test).front() == 170);
}

} // namespace
} // namespace fh::test
