#include "runtime/session/seeding.h"
#include "tests/support/catch.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace fh::host {
namespace {

template <class T>
std::vector<T> seeded(size_t count, fh_dtype dtype, const Distribution& distribution,
                      std::string_view name = "w", int threads = 1) {
  std::vector<T> values(count);
  fill_seeded(std::as_writable_bytes(std::span(values)), dtype, distribution, name, threads);
  return values;
}

double mean_of(const std::vector<double>& values, auto function) {
  double sum = 0;
  for (const double value : values) sum += function(value);
  return sum / static_cast<double>(values.size());
}

TEST_CASE("seeded values have the moments of their distribution") {
  // Each margin is about four standard errors.
  const auto normal = seeded<double>(1'000'000, FH_F64, {FH_FILL_NORMAL, 3, 2});
  CHECK(mean_of(normal, [](double x) { return x; }) == Approx(3).margin(0.008));
  CHECK(mean_of(normal, [](double x) { return (x - 3) * (x - 3); }) == Approx(4).margin(0.023));
  CHECK(mean_of(normal, [](double x) { return x > 3 + 2 * 1.959964; }) == Approx(0.025).margin(0.0007));

  const auto uniform = seeded<double>(1'000'000, FH_F64, {FH_FILL_UNIFORM, 1, 3});
  CHECK(mean_of(uniform, [](double x) { return x > -2 && x < 4; }) == 1);
  CHECK(mean_of(uniform, [](double x) { return x; }) == Approx(1).margin(0.007));
  CHECK(mean_of(uniform, [](double x) { return (x - 1) * (x - 1); }) == Approx(3).margin(0.011));
}

TEST_CASE("seeded values depend on the name, and not on threads or length") {
  const Distribution normal{FH_FILL_NORMAL, 0, 1};
  const auto values = seeded<float>(1'000'001, FH_F32, normal);
  CHECK((values == seeded<float>(values.size(), FH_F32, normal, "w", 3)));
  CHECK(seeded<float>(5, FH_F32, normal) == std::vector(values.begin(), values.begin() + 5));
  CHECK(seeded<float>(5, FH_F32, normal) != seeded<float>(5, FH_F32, normal, "x"));
}

TEST_CASE("seeded values are rounded to their type") {
  const auto bits = [](fh_dtype dtype, double value) {
    return seeded<uint16_t>(1, dtype, {FH_FILL_CONSTANT, value})[0];
  };
  // As torch.tensor(value).to(dtype) has them.
  const std::tuple<double, uint16_t, uint16_t> cases[]{
      {0, 0x0000, 0x0000},           {1, 0x3C00, 0x3F80},    {-0.1, 0xAE66, 0xBDCD},
      {1 + 0x1p-11, 0x3C00, 0x3F80}, {1e-6, 0x0011, 0x3586}, {1 + 0x3p-11, 0x3C02, 0x3F80},
      {65519, 0x7BFF, 0x4780},       {-1e9, 0xFC00, 0xCE6E}, {6.103e-5, 0x0400, 0x3880}};
  for (const auto& [value, half, brain] : cases) {
    CHECK(bits(FH_F16, value) == half);
    CHECK(bits(FH_BF16, value) == brain);
  }

  CHECK(seeded<int8_t>(1, FH_I8, {FH_FILL_CONSTANT, 300})[0] == 127);
  CHECK(seeded<int64_t>(1, FH_I64, {FH_FILL_CONSTANT, -2.6})[0] == -3);
  const auto indices = seeded<int32_t>(1000, FH_I32, {FH_FILL_UNIFORM, 1, 1.5});
  CHECK(std::set(indices.begin(), indices.end()) == std::set{0, 1, 2});
  const auto flags = seeded<uint8_t>(1000, FH_BOOL, {FH_FILL_UNIFORM, 0.5, 0.5});
  CHECK(std::set<int>(flags.begin(), flags.end()) == std::set{0, 1});
}

} // namespace
} // namespace fh::host
