// Sums whose right values are known, and which a running sum in the elements' own type gets wrong.
#include "tests/support/catch.h"
#include "tests/support/harness/jit.h"
#include "tests/support/harness/runs.h"

#include <cmath>

namespace fh::test {
namespace {

/// Equal addends are the worst case, because all their rounding errors have one sign.
constexpr double addend = 1000.1;
constexpr int64_t prime = 1'000'003;
/// PyTorch's errors on these inputs reach 1e-5 for a reduction, and 7e-4 for a contraction.
constexpr double reduction_error = 2e-6;
/// A sum of up to 256 terms is not blocked; codegen/common/sums.h gives its bound.
constexpr double plain_sum_error = 4e-6;
constexpr double contraction_error = 2e-5;

// clang-format off
Input all(Literal value, const Shape& shape, DType dtype = f32) { return cycling({dtype, shape}, {value}); }

/// The one output of a call at the bounds of the sizes. It must not depend on the threads.
Array result_of(DType dtype, std::vector<Input> inputs, const Body& body, const Sizes& sizes = {}) {
  const Instance instance({"", std::move(inputs), body, {.calls = {sizes}}});
  const std::shared_ptr<const fh_model> model = compile_and_load(instance.text, runnable_targets().back());
  const std::vector<RawOutputs> alone = run(*model, instance);
  if (model->device == nullptr) CHECK((run(*model, instance, 3) == alone));
  const std::vector<std::byte>& bytes = alone[0].at("0");
  return {dtype, {std::ssize(bytes) / byte_width(dtype)}, bytes};
}

/// The largest relative distance of an element from `expected`.
double error_of(const Array& result, double expected = static_cast<float>(addend)) {
  REQUIRE(result.size() > 0);
  double worst = 0;
  for (const Number element : result.elements)
    worst = std::isnan(element.real) ? infinity : std::max(worst, std::abs((element.real / expected) - 1));
  return worst;
}

bool is_on_gpu() { return runnable_targets().back().starts_with("cuda"); }

TEST_CASE("a long mean is right") {
  const auto of_columns = [](Tensor x) { return mean(x, 0); };
  const Dim n = up_to("n", prime, 2);
  CHECK(error_of(result_of(f32, {all(addend, {n, 3})}, of_columns, {{"n", prime}})) < reduction_error);
  CHECK(error_of(result_of(f32, {all(addend, {prime})}, of_columns)) < reduction_error);
  CHECK(error_of(result_of(f32, {all(1000.5, {prime}, f16)}, of_columns), 1000.5) < reduction_error);
  CHECK(error_of(result_of(f64, {all(addend, {prime}, f64)}, of_columns), addend) < 1e-14);
  const auto of_two_axes = [](int64_t inner) { return [=](Tensor x) { return mean(broadcast(x, {997, 2, inner, 2}), {0, 2}); }; };
  CHECK(error_of(result_of(f32, {all(addend, {2})}, of_two_axes(263))) < reduction_error);
  CHECK(error_of(result_of(f32, {all(addend, {2})}, of_two_axes(251))) < reduction_error + plain_sum_error);
  if (is_on_gpu()) return; // The interpreter would take a minute for the rest.
  CHECK(error_of(result_of(f32, {all(addend, {1})}, [](Tensor x) { return mean(broadcast(x, {100'000'000})); })) < reduction_error);
}

TEST_CASE("a long sum is right within another kernel, and in a gradient") {
  const auto variance = [](Tensor x) { return mean(square(x - mean(x, 0)), 0); };
  CHECK(error_of(result_of(f32, {cycling({f32, {300'006, 3}}, {999.125, 1001.125})}, variance), 1) < reduction_error);
  const auto norm = [](Tensor x) { return x / sqrt(mean(square(x), 1, keep_axes)); };
  CHECK(error_of(result_of(f32, {all(addend, {1, 200'003})}, norm), 1) < reduction_error);
  const auto of_bias = [](Tensor bias, Tensor slopes) { return grad(sum((slopes + bias) * slopes), bias) / 300'007; };
  CHECK(error_of(result_of(f32, {all(0, {3}), all(addend, {300'007, 3})}, of_bias)) < reduction_error);
}

TEST_CASE("a long cumulative sum is right, and never descends") {
  const auto running_mean = [](Tensor x) { return cumsum(x, 0) / convert(positions(x, 0) + 1, f32); };
  CHECK(error_of(result_of(f32, {all(addend, {100'003, 2})}, running_mean)) < reduction_error);
  if (is_on_gpu()) return; // A warp adds neighbours in a tree, so its sums may descend by a last place.
  const Array sums = result_of(f32, {spoiled(between({f32, {prime}}, 0, 1), 0, [](int64_t i) { return i % 2 == 0; })}, [](Tensor x) { return cumsum(x, 0); });
  CHECK(std::ranges::is_sorted(sums.elements, {}, &Number::real));
}

TEST_CASE("an infinity in a long sum stays one") {
  const Input spiked = spoiled(all(1, {20'011}), infinity, [](int64_t i) { return i == 40; });
  const Array sums = result_of(f32, {spiked, all(0, {20'011}, i32)}, [](const Net& n, Tensor x, Tensor rows) {
    return concat({sum(x, 0, keep_axes), slice(cumsum(x, 0), 0, -1, 20'011), scatter_add(n.model.full({1}, 0), rows, x)}, 0); });
  for (const Number sum : sums.elements) CHECK(sum.real == infinity);
}

TEST_CASE("a deep contraction is right") {
  const int64_t depth = is_on_gpu() ? 40'009 : prime;
  const auto mean_of_products = [=](Tensor x, Tensor ones) { return contract(broadcast(x, {2, x.extent(0), depth}), broadcast(ones, {2, 3, depth})) / depth; };
  for (const int64_t rows : {1, 5})
    for (const DType right : {f32, f16})
      CHECK(error_of(result_of(f32, {all(addend, {rows, 1}), all(1, {3, 1}, right)}, mean_of_products)) < contraction_error);
}

TEST_CASE("attention over many keys is right") {
  const auto mean_of_values = [](Tensor queries, Tensor values) { return attention(queries, values, values); };
  constexpr int64_t keys = 65'537;
  for (const int64_t tokens : {1, 2})
    CHECK(error_of(result_of(f32, {all(0, {tokens, 1, 8}), all(addend, {keys, 1, 8})}, mean_of_values)) < contraction_error);
  const auto of_halves = [](Tensor queries, Tensor values) { return attention(queries, convert(values, f32), convert(values, f32)); };
  CHECK(error_of(result_of(f32, {all(0, {2, 1, 16}), all(1000.5, {keys, 1, 16}, f16)}, of_halves), 1000.5) < contraction_error);
}

TEST_CASE("many updates to one row add up") {
  const auto added_into = [](int64_t rows) {
    return [=](const Net& n, Tensor indices, Tensor updates) {
      return at(scatter_add(convert(n.model.full({rows}, 0), updates.dtype()), indices, updates), 0, 2); };
  };
  CHECK(error_of(result_of(f32, {all(2, {65'537}, i32), all(addend, {65'537})}, added_into(3)), 65'537 * addend) < 2 * reduction_error);
  for (const int64_t rows : {3, 1000})
    CHECK(error_of(result_of(bf16, {all(2, {1000}, i32), all(1, {1000}, bf16)}, added_into(rows)), 1000) == 0);
}

TEST_CASE("sums of bytes do not wrap") {
  const Input bytes = all(100, {100}, i8);
  CHECK(result_of(i32, {bytes}, [](Tensor x) { return sum(x); }).elements.at(0).integer == 10'000);
  CHECK(result_of(i32, {bytes}, [](Tensor x) { return cumsum(x, 0); }).elements.at(99).integer == 10'000);
  CHECK(result_of(i32, {bytes}, [](Tensor x) { return sum(broadcast(x > 0, {3, 100})); }).elements.at(0).integer == 300);
  CHECK(result_of(f32, {bytes}, [](Tensor x) { return mean(x); }).elements.at(0).real == 100);
  CHECK(result_of(i8, {bytes}, [](Tensor x) { return max(x); }).size() == 1);
  if (is_on_gpu()) return;
  CHECK(result_of(i64, {bytes}, [](Tensor x) { return sum(broadcast(x, {300'000, 100})); }).elements.at(0).integer == 3'000'000'000);
}
// clang-format on

} // namespace
} // namespace fh::test
