#include "tests/support/catch.h"

#include <fh/core/dim.h>

namespace fh::test {
namespace {

const Dim T(Symbol{"T", 1, 12});
const Dim past(Symbol{"past", 0, 9});

std::string spelt(const Dim& dim, bool with_bounds = false) {
  return std::string(dim.spelling(with_bounds).view());
}

TEST_CASE("equal extents have one normal form") {
  CHECK(past + T == T + past);
  CHECK((T + 1) * (T - 1) == (T * T) - 1);
  CHECK((past + T) * 2 * T == (2 * T * T) + (T * past * 2));
  CHECK((past + T - T - past).is_static());
  CHECK(T * 0 == 0);
  CHECK(((4 * T) + 7) / 4 == T + 1);
  CHECK(T / 2 / 3 == T / 6);
  CHECK(ceil_div(T + 4, 4) == ceil_div(T, 4) + 1);
  CHECK(T / 2 * 2 != T);
}

TEST_CASE("extents are spelled as one would write them") {
  CHECK(spelt(0) == "0");
  CHECK(spelt(past + (2 * T) - 1) == "2*T + past - 1");
  CHECK(spelt(5 - (past * T)) == "-T*past + 5");
  CHECK(spelt(ceil_div(T, 4)) == "(T + 3) floordiv 4");
  CHECK(spelt(past + T, true) == "T(1, 12) + past(0, 9)");
}

/// Division that rounds down, as a Dim's does.
int64_t quotient(int64_t a, int64_t b) { return (a - (((a % b) + b) % b)) / b; }
Dim quotient(const Dim& a, int64_t b) { return a / b; }

void check_at_every_size(auto formula, bool bounds_are_exact = true) {
  const Dim dim = formula(T, past);
  CAPTURE(spelt(dim));
  int64_t least = INT64_MAX;
  int64_t most = INT64_MIN;
  for (int64_t t = 1; t <= 12; ++t) {
    for (int64_t p = 0; p <= 9; ++p) {
      REQUIRE(dim.with("T", t).with("past", p).value() == formula(t, p));
      least = std::min(least, formula(t, p));
      most = std::max(most, formula(t, p));
    }
  }
  CHECK((dim.min() <= least && most <= dim.max()));
  if (bounds_are_exact) CHECK((dim.min() == least && most == dim.max()));
}

TEST_CASE("arithmetic on extents is that of integers, and bounds hold") {
  check_at_every_size([](const auto& t, const auto& p) { return ((p + t) * t) + 3; });
  check_at_every_size([](const auto& t, const auto& p) { return 7 - (2 * t) + p; });
  check_at_every_size([](const auto& t, const auto& p) { return quotient(t - 5, 3) + p; });
  check_at_every_size(
      [](const auto& t, const auto& p) { return quotient(quotient(t + 1, 2) - 2 + (3 * p), 3); });
  check_at_every_size([](const auto& t, const auto& p) { return quotient(t + 3, 4) * quotient(p, 2); });
  check_at_every_size([](const auto& t, const auto& p) { return (quotient(t + 3, 4) * 4) - t + p; }, false);
}

TEST_CASE("what an extent cannot do is refused") {
  CHECK_THROWS_WITH(T.value(), "the size T is not known until run time, but is needed now");
  CHECK_THROWS_WITH(T / 0, "cannot divide the size T by 0");
  CHECK_THROWS_WITH((past + T) / 2, contains("only one run-time size"));
  CHECK_THROWS_WITH(3 * T / 2, contains("only one run-time size"));
  CHECK_THROWS_WITH(Dim(INT64_MAX) + 1, "a size overflows 64 bits");
  CHECK_THROWS_WITH((T * INT64_MAX).max(), "a size overflows 64 bits");
}

} // namespace
} // namespace fh::test
