#include "tests/support/catch.h"

#include <fh/core/sizes.h>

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

int64_t smaller(int64_t a, int64_t b) { return std::min(a, b); }
Dim smaller(const Dim& a, const Dim& b) { return min(a, b); }
int64_t larger(int64_t a, int64_t b) { return std::max(a, b); }
Dim larger(const Dim& a, const Dim& b) { return max(a, b); }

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

TEST_CASE("a remainder is that of rounding down") {
  check_at_every_size([](const auto& t, const auto& p) { return (t + (4 * p) + 3) % 4; }, false);
  CHECK(((6 * T) - 1) % 3 == 2);
}

TEST_CASE("compound assignments change an extent") {
  Dim size = T;
  size += past;
  size *= 4;
  size -= 2;
  size /= 2;
  CHECK(size == (2 * (T + past)) - 1);
  CHECK((size %= 2) == 1);
}

TEST_CASE("min and max are one of the two where the bounds decide") {
  CHECK(min(T, 12) == T);
  CHECK(max(T, 1) == T);
  CHECK(min(past + T, T) == T);
  CHECK(max(past, T + 8) == T + 8);
  CHECK(min(T, T / 2) == T / 2);
  CHECK(max(ceil_div(T, 4) * 4, T) == ceil_div(T, 4) * 4);
}

TEST_CASE("min and max are exact where one size decides") {
  for (int64_t limit = 0; limit <= 13; ++limit) {
    check_at_every_size([&](const auto& t, const auto& p) { return smaller(t + p, p + limit); }, false);
    check_at_every_size([&](const auto&, const auto& p) { return larger(2 * p, limit - p); }, false);
    check_at_every_size([&](const auto& t, const auto&) { return larger(smaller(t, limit), 3); }, false);
    CHECK(min(T, limit) == min(limit, T));
    CHECK(min(T, limit) + max(T, limit) == T + limit);
  }
  const Dim huge(Symbol{"huge", 0, 2'000'000'000});
  CHECK(min(huge, 4096).with("huge", 4095) == 4095);
  CHECK(min(huge, 4096).with("huge", 2'000'000'000) == 4096);
  CHECK_THROWS_WITH(min(past + T, 8), contains("min: no size can express the min of T + past and 8"));
}

TEST_CASE("exact division undoes a product, and leaves no remainder") {
  const List<Dim> sizes = {3, T, past + T, (2 * T * past) - 1, ceil_div(T, 4) + (T * T)};
  Dim found;
  for (const Dim& a : sizes) {
    for (const Dim& b : sizes) {
      CHECK((detail::divide_exactly(a * b, b, found) && found == a));
      CHECK_FALSE(detail::divide_exactly((a * b) + 1, b, found));
    }
  }
  CHECK_FALSE(detail::divide_exactly(0, 0, found));
}

TEST_CASE("what an extent cannot do is refused") {
  CHECK_THROWS_WITH(T.value(), "the size T is not known until run time, but is needed now");
  CHECK_THROWS_WITH(T / 0, "div: cannot divide the size T by 0");
  CHECK_THROWS_WITH((past + T) / 2, contains("only one run-time size"));
  CHECK_THROWS_WITH(3 * T / 2, contains("only one run-time size"));
  CHECK_THROWS_WITH(Dim(INT64_MAX) + 1, "a size overflows 64 bits");
  CHECK_THROWS_WITH((T * INT64_MAX).max(), "a size overflows 64 bits");
  CHECK_THROWS_WITH(ceil_div(T, INT64_MAX), "a size overflows 64 bits");
}

TEST_CASE("division and spelling are right at the ends of 64 bits") {
  CHECK(Dim(5) / INT64_MAX == 0);
  CHECK(Dim(-5) / INT64_MAX == -1);
  CHECK(Dim(INT64_MIN) / 3 == (INT64_MIN / 3) - 1);
  CHECK(spelt((T * INT64_MIN) + INT64_MIN) == "-9223372036854775808*T - 9223372036854775808");
}

TEST_CASE("a text can be appended to itself") {
  // A constant expression refuses to read freed memory.
  static_assert([] {
    Text twice("ab");
    return (twice << twice).view() == "abab";
  }());
}

TEST_CASE("the terms of an extent, and the factors of a term, are limited") {
  const auto symbol = [](const char* name, int number) { return Dim(Symbol{text(name, number), 0, 1}); };
  Dim product = 1;
  for (int i = 0; i < 10; ++i) product *= symbol("a", i) + symbol("b", i);
  CHECK(product.terms().size() == Dim::max_terms);
  CHECK(product.max() == 1024);
  CHECK_THROWS_WITH(product + T, contains("a size has over 1024 terms"));
  CHECK_THROWS_WITH(product * (T + 1), contains("a size has over 1024 terms"));

  Dim power = T;
  for (int i = 0; i < 8; ++i) power *= power;
  CHECK(power.with("T", 1) == 1);
  CHECK_THROWS_WITH(power * T, contains("a size is a product of over 256 run-time sizes"));
}

} // namespace
} // namespace fh::test
