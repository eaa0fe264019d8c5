#include "runtime/diagnostics/statistics.h"
#include "tests/support/catch.h"

#include <cmath>

namespace fh::io {
namespace {

template <class T>
Statistics measured(const std::string& type, const std::vector<T>& elements) {
  return statistics_of({"", type, {std::ssize(elements)}, std::as_bytes(std::span(elements))});
}

TEST_CASE("the range and the mean are of the finite elements") {
  std::vector<float> elements(3000, 0);
  elements[1] = -3, elements[1500] = NAN, elements[2000] = -INFINITY, elements[2999] = 3001;
  const Statistics of = measured("f32", elements);
  CHECK(std::tuple(of.count, of.non_zeros, of.nans, of.infinities) == std::tuple(3000, 4, 1, 1));
  CHECK(std::tuple(of.min, of.max, of.mean()) == std::tuple(-3.0, 3001.0, 1.0));
  CHECK(measured<double>("f64", {1e308, 1e308}).mean() == 1e308);
}

TEST_CASE("a verdict names the worst") {
  CHECK(measured<float>("f32", {}).verdict() == Verdict::ordinary);
  CHECK(measured<float>("f32", {0, 1e-45F}).verdict() == Verdict::ordinary);
  CHECK(measured<float>("f32", {0, -0.F}).verdict() == Verdict::all_zero);
  CHECK(measured<uint16_t>("f16", {0, 0x7C00}).verdict() == Verdict::infinite);
  CHECK(measured<uint16_t>("bf16", {0x7FC0, 0x7F80}).verdict() == Verdict::nan);
}

TEST_CASE("integers and 8-bit floats have their values") {
  using Values = std::vector<double>;
  CHECK(plain_values(as_bytes("\xFF\x01"), "i8") == Values{-1, 1});
  CHECK(plain_values(as_bytes("\xFF\x01"), "u16") == Values{511});
  CHECK(plain_values(as_bytes("\x7E\x01\xB8"), "f8_e4m3") == Values{448, 0x1p-9, -1});
  CHECK(plain_values(as_bytes("\x7B\xBC"), "f8_e5m2") == Values{57344, -1});
  CHECK(plain_values(as_bytes("\x80"), "f8_e8m0") == Values{2});
  CHECK(measured<uint8_t>("f8_e4m3", {0xFF}).nans == 1);
  CHECK_THROWS_WITH(measured<uint8_t>("q4_0", {0}), test::contains("q4_0"));
}

TEST_CASE("the table is aligned, and names stay text") {
  const std::vector<StatisticsRow> rows{{"größe", "f32", {2}, measured<float>("f32", {0, -2.5}), ""},
                                        {"a\n\x1B", "f32", {1}, measured<float>("f32", {NAN}), "NaN"},
                                        {"c", "c64", {}, std::nullopt, ""}};
  CHECK(statistics_table(rows) == "tensor     type  shape  non-zero   min  max   mean  NaN  inf  note\n"
                                  "größe      f32   [2]         50%  -2.5    0  -1.25    0    0\n"
                                  "a\\x0a\\x1b  f32   [1]        100%     -    -      -    1    0  NaN\n"
                                  "c          c64   []            -     -    -      -    -    -\n");
  CHECK(printable("\xC2\x9B \xFF \xE2\x80") == R"(\xc2\x9b \xff \xe2\x80)");
}

} // namespace
} // namespace fh::io
