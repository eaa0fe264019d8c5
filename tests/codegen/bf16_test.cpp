// Contractions whose compute type is bf16, on AVX512-BF16. Their operands are exact, so f32's tolerance
// holds.
#include "codegen/cpu/target.h"
#include "tests/support/catch.h"
#include "tests/support/harness/expected.h"
#include "tests/support/harness/jit.h"
#include "tests/support/harness/runs.h"

#include <iostream>
#include <regex>

namespace fh::test {
namespace {

TEST_CASE("dot products of bf16 take any depth, and operands that lie either way") {
  const std::string target = "x86-64-v4+bf16";
  if (!fhc::cpu::runs_here(*fhc::cpu::find_target(target))) {
    std::cout << "SKIPPED: this processor lacks AVX512-BF16\n";
    return;
  }
  const Dim rows(Symbol{"R", 1, 150});
  const Dim depth(Symbol{"K", 0, 601});
  const auto product = [](Tensor a, Tensor b) { return contract(convert(a, f32), convert(b, f32)); };
  const auto turned = [=](Tensor a, Tensor b) { return product(swap_axes(a, 0, 1), swap_axes(b, 0, 1)); };
  const auto layer = [](const Net& n, Tensor x) { return nn::linear(n, convert(x, f32), 70); };
  const std::vector<Case> cases = {
      {"rows", {{bf16, {2, rows, depth}}, {bf16, {2, 37, depth}}}, product},
      {"columns", {{bf16, {depth, rows}}, {bf16, {depth, 100}}}, turned},
      {"a long sum", {{bf16, {4099, 20}}, {bf16, {4099, 5}}}, turned},
      {"a packed weight", {{bf16, {rows, 1101}}}, layer, {.storage = bf16}},
  };
  for (const Case& one : cases) {
    const Instance instance(one);
    const std::string text = std::regex_replace(instance.text, std::regex(R"(fh\.contract [^:{]*)"),
                                                "$& {compute = #fh.compute<bf16>} ");
    const std::shared_ptr<const fh_model> model = compile_and_load(text, target);
    CHECK_THAT(model->cpu_features, contains("avx512bf16"));
    const std::vector<RawOutputs> alone = run(*model, instance);
    const std::string difference =
        first_mismatch(alone, expected_results(instance), instance, Match::together);
    CAPTURE(one.name, difference);
    CHECK(difference.empty());
    CHECK(is_the_same_on_more_threads(*model, instance, alone));
  }
}

} // namespace
} // namespace fh::test
