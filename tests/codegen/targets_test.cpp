// Op cases on the targets that ops_test leaves out: those under qemu, and the instruction sets of x86-64,
// which share a layout. Emulation is slow, so only `targets_test [all]` runs every case.
#include "tests/codegen/cases/cases.h"
#include "tests/support/catch.h"
#include "tests/support/harness/expected.h"
#include "tests/support/harness/jit.h"
#include "tests/support/harness/qemu.h"
#include "tests/support/harness/runs.h"

#include <cmath>
#include <iostream>

namespace fh::test {
namespace {

using Names = std::vector<std::string>;

constexpr const char* arm = "aarch64@neoverse-n1";
constexpr const char* without_avx = "x86-64@Nehalem";

bool can_run(const std::string& target) {
  const size_t at = target.find('@');
  return at == std::string::npos ||
         can_emulate(fhc::cpu::find_target(target.substr(0, at)).value_or(fhc::cpu::Target()));
}

void check(const Case& one, const Names& targets) {
  const Instance instance(one);
  const std::vector<Arrays> expected = expected_results(instance);
  for (const std::string& target : targets) {
    const std::shared_ptr<const fh_model> model = compile_and_load(instance.text, target);
    const std::vector<RawOutputs> alone = run(*model, instance);
    const std::string difference = first_mismatch(alone, expected, instance, one.options.match);
    CAPTURE(one.name, target, difference);
    CHECK(difference.empty());
    CHECK((run(*model, instance, 2, Placement::at_start) == alone));
  }
}

void check_named(const Names& names, const Names& targets) {
  if (!std::ranges::all_of(targets, can_run)) return;
  static const Cases cases = all_cases();
  for (const std::string& name : names) {
    const auto found = std::ranges::find(cases, name, &Case::name);
    CAPTURE(name);
    REQUIRE(found != cases.end());
    check(*found, targets);
  }
}

TEST_CASE("every generator is right on AArch64 and on an x86-64 without AVX") {
  check_named({"activations", "softmax: bf16", "linear: every number of rows", "matmul: batches",
               "causal: after a past", "recompute: a scan and attention", "scatter: repeated rows", "cumsum",
               "top k: f16", "quantized: q4_0"},
              {arm, without_avx});
}

TEST_CASE("sdot takes codes of every kind") {
  check_named({"quantized: q4_k", "quantized: q8_0", "quantized: iq4_nl", "quantized: seven_bits",
               "quantized: the largest sums of q8_0", "quantized: the largest sums of q6_k"},
              {arm});
}

TEST_CASE("half a panel at a time, and two panels, of which there are an odd number") {
  const Names floats = {"linear: every number of rows", "linear: one output", "linear: f64",
                        "scan: captured parameters"};
  check_named(floats, {"x86-64/x86-64-v1", "x86-64/x86-64-v4"});
  check_named({"quantized: q4_k"}, {"x86-64/x86-64-v1", "x86-64/x86-64-v4"});
  check_named({"quantized: q8_0"}, {"x86-64/x86-64-v4+vnni"});
}

TEST_CASE("a masked store stays within its tensor where AVX-512 emulates another target") {
  if (!fhc::cpu::runs_here(fhc::cpu::find_target("x86-64-v4").value_or(fhc::cpu::Target()))) {
    std::puts("SKIPPED: this machine lacks AVX-512");
    return;
  }
  check_named({"found: one number past whole vectors is stored narrow"},
              {"x86-64-v3+vnni on x86-64-v4", "x86-64-v4+vnni on x86-64-v4"});
}

TEST_CASE("every f16, and every tie between two, converts without instructions for that") {
  Input steps(f32, {2, 0x7C00, 4});
  steps.element = [](int64_t position, double) {
    const int64_t quarters = position % (4 * 0x7C00), exponent = quarters >> 12, fraction = quarters & 0xFFF;
    const double size = exponent == 0 ? std::ldexp(fraction, -26)
                                      : std::ldexp(0x1000 + fraction, static_cast<int>(exponent) - 27);
    return position == quarters ? size : -size;
  };
  const auto convert_both_ways = [](Tensor x) {
    return Tensors{convert(x, f16), convert(convert(x, f16), f32)};
  };
  for (const Input& input : {steps, edges(f32)})
    check({"f16", {input}, convert_both_ways, exactly}, {"x86-64-v1"});
}

TEST_CASE("every case under qemu", "[.all]") {
  if (!can_run(arm) || !can_run(without_avx)) return;
  const Cases cases = all_cases();
  for (const Case& one : cases) {
    std::cout << &one - cases.data() + 1 << " of " << cases.size() << ": " << one.name
              << std::endl; // NOLINT(performance-avoid-endl): it shows progress
    check(one, {arm, without_avx});
  }
}

} // namespace
} // namespace fh::test
