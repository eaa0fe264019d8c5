// The generator, the judge and the shrinker of random graphs. What they find is kept in
// tests/codegen/cases/found.cpp.
#include "compiler/driver/pipeline.h"
#include "tests/random/leeway.h"
#include "tests/random/shrink.h"
#include "tests/random/spelling.h"
#include "tests/random/trial.h"
#include "tests/support/catch.h"
#include "tests/support/harness/expected.h"

#include <csignal>
#include <numbers>

namespace fh::test {
namespace {

std::vector<RawOutputs> as_raw(const std::vector<Arrays>& results) {
  std::vector<RawOutputs> raw(results.size());
  for (size_t call = 0; call < results.size(); ++call)
    for (const auto& [name, array] : results[call]) raw[call][name] = array.bytes();
  return raw;
}

TEST_CASE("random graphs reach every op, type, rank and format, and what the passes make of them") {
  std::set<std::string> missing = all_ops();
  for (const std::string_view dtype : dtype_names) missing.emplace(dtype);
  for (int rank = 0; rank <= 5; ++rank) missing.insert("rank " + std::to_string(rank));
  for (const Format& format : formats::all()) missing.emplace(formats::spell(format).view());

  const std::unique_ptr<mlir::MLIRContext> context = fhc::make_context();
  const auto strike_off = [&](mlir::Operation* op) {
    missing.erase(name_of(op));
    if (auto matrix = dyn_cast<fhc::DequantizeOp>(op)) missing.erase(matrix.getFormat().str());
    if (auto input = dyn_cast<fhc::InputOp>(op)) {
      missing.erase(std::string(name(fhc::type_of(input).dtype)));
      missing.erase("rank " + std::to_string(fhc::type_of(input).rank()));
    }
  };
  for (uint64_t seed = 0; seed < 2000 && !missing.empty(); ++seed) {
    const mlir::OwningOpRef<mlir::ModuleOp> model =
        fhc::parse_model(Instance(graph_of(recipe_from(seed)).source).text, *context);
    model.get()->walk(strike_off);
    fhc::lower(*model, *fhc::find_target("x86-64-v3"), llvm::nulls(),
               [&](llvm::StringRef) { model.get()->walk(strike_off); });
  }
  CAPTURE(missing);
  CHECK(missing.empty());
}

TEST_CASE("the leeway admits the right results, and seldom one element that is off by a thousandth") {
  int planted = 0;
  int caught = 0;
  for (uint64_t seed = 0; planted < 40; ++seed) {
    const Instance instance(graph_of(recipe_from(seed)).source);
    if (instance.text.size() > 6000) continue;
    Leeway leeway(instance, false);
    std::vector<Arrays> results = leeway.expected();
    CHECK(leeway.mismatch(as_raw(results)).empty());

    Array& result = results.back().rbegin()->second;
    if (result.size() == 0 || result.size() > 1000) continue;
    Number& element = result.elements[seed % result.size()];
    if (is_float(result.dtype))
      element.real += (1 + std::abs(element.real)) * (result.dtype == widened(result.dtype) ? 1e-3 : 0.05);
    else
      element.integer ^= 1;
    ++planted;
    caught += leeway.mismatch(as_raw(results)).empty() ? 0 : 1;
  }
  CHECK(caught >= 38);
}

TEST_CASE("the leeway lets exp give zero only as near the denormals as its kernel does") {
  const auto admits_zero = [](double power_of_two) {
    const auto body = [=](Tensor x) { return exp(x * 0 + power_of_two * std::numbers::ln2) * 0x1p100; };
    const Instance instance({"tiny", {{f32, {1}}}, body});
    Leeway leeway(instance, false);
    std::vector<Arrays> results = leeway.expected();
    results.back().rbegin()->second.elements[0].real = 0;
    return leeway.mismatch(as_raw(results)).empty();
  };
  CHECK(admits_zero(-125.6));
  CHECK_FALSE(admits_zero(-125.4));
}

TEST_CASE("in tf32, attention that is spelled out gets the leeway of the fused op's gradient") {
  // With one key the gradient is 0, but the fused kernel finds it as the difference of two rounded products.
  const auto body = [](Tensor q, Tensor k, Tensor v) {
    return grad(sum(contract(softmax(contract(q, k), -1), v)), Tensors{q});
  };
  const Input one{f32, {1, 1}};
  const Instance instance({"one key", {one, one, one}, body});
  const auto admits = [&](double error, bool is_coarse) {
    Leeway leeway(instance, is_coarse);
    std::vector<Arrays> results = leeway.expected();
    results.back().rbegin()->second.elements[0].real += error;
    return leeway.mismatch(as_raw(results)).empty();
  };
  CHECK(admits(1e-4, true));
  CHECK_FALSE(admits(1e-4, false));
  CHECK_FALSE(admits(0.1, true));
}

TEST_CASE("a tensor with an empty axis would still be modest if that axis were padded") {
  int empty = 0;
  for (uint64_t seed = 0; seed < 1000; ++seed)
    for (const Input& input : graph_of(recipe_from(seed)).source.inputs) {
      if (input.type.max_bytes() > 0) continue;
      ++empty;
      int64_t padded = 1;
      for (const Dim& extent : input.type.shape) padded *= std::max<int64_t>(extent.max(), 1);
      CAPTURE(seed);
      CHECK(padded < 1'000'000);
    }
  CHECK(empty > 10);
}

TEST_CASE("a planted fault shrinks to the op that has it") {
  const auto takes_cos_for_sin = [](const Case& graph) {
    const Instance right(graph);
    Instance wrong = right;
    replace_all(wrong.text, "\"sin\"", "\"cos\"");
    return wrong.text != right.text && as_raw(expected_results(wrong)) != as_raw(expected_results(right));
  };
  uint64_t seed = 0;
  const auto suits = [&](const RandomGraph& graph) {
    return takes_cos_for_sin(graph.source) && spelled(graph).size() > 1500;
  };
  while (!suits(graph_of(recipe_from(seed)))) ++seed;
  const std::string small = spelled(shrunk(recipe_from(seed), takes_cos_for_sin));
  CHECK_THAT(small, contains(R"({"NAME", {{f32, {1}}}, [=](const Net&, Tensor x0) {)"));
  CHECK_THAT(small, contains("sin(x0)"));
  CHECK(small.size() < 250);
}

TEST_CASE("a crash or an exception in a trial is its fault") {
  CHECK(isolated([] { return ""; }).empty());
  CHECK(kind_of(isolated([] { return "element 12 is wrong\nby much"; })) == "element  is wrong");
  CHECK_THAT(isolated([]() -> std::string { throw std::runtime_error("refused"); }), contains("refused"));
  CHECK_THAT(isolated([] { return std::to_string(std::raise(SIGSEGV)); }), contains("Segmentation fault"));
}

} // namespace
} // namespace fh::test
