// Each way in which Hopper multiplies many rows, held to the reference. The cost model chooses among them, so
// a case also says what its code must have; large bounds and depths bring that about.
#include "compiler/reference/comparison.h"
#include "runtime/core/device_model.h"
#include "tests/codegen/cases/blocks.h"
#include "tests/codegen/cases/cases.h"
#include "tests/codegen/counters.h"
#include "tests/support/catch.h"
#include "tests/support/harness/expected.h"
#include "tests/support/harness/jit.h"
#include "tests/support/harness/runs.h"

namespace fh::test {
namespace {

/// A matmul's launches: alone, after one that packs its rows, or for certain also before one that adds its
/// parts.
enum Launches : uint8_t { tiled = 1, warp_specialised, split_k };

struct Way {
  Launches launches;
  std::string product; ///< some of the name of its `wgmma`
  /// With --tf32, the error in norm; half a unit in the last place of each rounded operand stays below it.
  double error = 0;
};

void check(const Case& one, const std::vector<Way>& ways) {
  const Instance instance(one);
  const std::vector<Arrays> expected = expected_results(instance);
  for (const Way& way : ways) {
    CAPTURE(one.name, way.error);
    const auto model = compile_and_load(instance.text, way.error > 0 ? "cuda:sm_90+tf32" : "cuda:sm_90");
    const std::string_view ptx = model->device->ptx;
    const auto has = [&](const auto&... pieces) {
      return ptx.find(named(pieces...)) != std::string_view::npos;
    };
    CHECK(has("wgmma.mma_async.sync.aligned.", way.product));
    CHECK(has("cp.async.bulk") == (way.launches != tiled));
    if (way.launches == split_k) CHECK(has("_part3"));

    const std::vector<RawOutputs> results = run(*model, instance);
    CHECK(is_the_same_on_more_threads(*model, instance, results));
    if (way.error == 0) {
      CHECK(first_mismatch(results, expected, instance, Match::together).empty());
      continue;
    }
    for (size_t call = 0; call < expected.size(); ++call) {
      for (const auto& [name, want] : expected[call]) {
        const auto distance =
            fhc::reference::distance({want.dtype, want.shape, results[call].at(name)}, want);
        CHECK(distance.error < way.error * distance.size);
      }
    }
  }
}

constexpr double f16_error = 0x1p-10;
constexpr double bf16_error = 0x1p-8;

Options with_rows(const std::vector<int64_t>& rows, DType storage = f32) {
  return {.storage = storage, .calls = each_of("T", rows)};
}

Tensor times_blocks(Tensor x, Tensor blocks, const Format& format) {
  return contract(x, dequantize(blocks, format, x.extent(-1).value()));
}

// clang-format off
TEST_CASE("every format of plain integer codes streams past packed rows, with no bank conflict") {
  take_counters();
  // Three units in a block, and a step that ends after one.
  const Format threes{.name = "threes", .values = 96, .bytes = 50, .codes = {{formats::dense(2, 4, 96)}, 8}, .scale = {0}};
  for (const Format& format : joined(joined(formats::all(), invented_formats()), {threes})) {
    if (format.is_per_tensor || format.grid.exists() || format.codes.is_e4m3) continue;
    const bool is_odd = format == threes || format.codes.width() == 5;
    const int64_t depth = format.has_header() ? 1021 : ((1024 / format.values) + (is_odd ? 1 : 0)) * format.values;
    const Body product = [=](Tensor x, Tensor w) { return times_blocks(x, w, format); };
    check({named(format.name), {{f32, {up_to("T", 16, 2), depth}}, random_blocks(format, 70, depth)}, product, with_rows({3})},
          {{warp_specialised, "m64n16k16"}, {warp_specialised, "m64n16k16", f16_error}});
  }
  check_for_bank_conflicts();
}

TEST_CASE("the largest tiles keep their producers and consumers, with no bank conflict") {
  take_counters();
  const Dim many = up_to("T", 33'792, 2);
  const Body gated = [](const Net& n, Tensor x) {
    const Tensor h = nn::rms_norm(n / "norm", x, 1e-6);
    return silu(nn::linear(n / "gate", h, 40)) * nn::linear(n / "up", h, 40);
  };
  check({"f16", {{f32, {many, 1000}}}, gated, with_rows({5}, f16)}, {{warp_specialised, "m64n128k16.f32.f16"}, {warp_specialised, "m64n256k16.f32.f16", f16_error}});
  const Format q4_0 = formats::q4_0();
  const Body product = [=](Tensor x, Tensor w) { return times_blocks(x, w, q4_0); };
  check({"q4_0", {{f32, {many, 448}}, random_blocks(q4_0, 128, 448)}, product, with_rows({259})}, {{warp_specialised, "m64n256k16", f16_error}});
  check({"q4_0", {{f32, {many, 448}}, random_blocks(q4_0, 384, 448)}, product, with_rows({11})}, {{warp_specialised, "m64n64k16"}});
  check_for_bank_conflicts();
}

TEST_CASE("16-bit weights may lie either way, in batches") {
  const Dim tokens = up_to("T", 40, 2), batch = up_to("B", 2, 2);
  const Body product = [](Tensor x, Tensor w) { return matmul(swap_axes(x, 1, 2), convert(w, f32)); };
  check({"bf16", {{f32, {batch, 1021, tokens}}, {bf16, {batch, 1021, 24}}}, product, {.calls = {{{"B", 2}, {"T", 19}}}}},
        {{split_k, "m64n16k16.f32.bf16"}, {split_k, "m64n16k16.f32.bf16", bf16_error}});
}

TEST_CASE("packed rows have the range of f32") {
  const Dim tokens = up_to("T", 16, 2);
  const Body linear = [](const Net& n, Tensor x) { return nn::linear(n, x, 9); };
  const auto at = [](int64_t position) { return [=](int64_t i) { return i == position; }; };
  const std::vector<Way> both = {{warp_specialised, "m64n16k16"}, {warp_specialised, "m64n16k16", f16_error}};
  check({"large", {spoiled(spoiled(between({f32, {tokens, 512}}, -1e30, 1e30), not_a_number, at(600)), infinity, at(1100))}, linear, with_rows({4}, f16)}, both);
  check({"tiny", {between({f32, {tokens, 512}}, -1e-30, 1e-30)}, linear, with_rows({4}, f16)}, {both[0]});
}

TEST_CASE("siblings of several formats take several passes, and heads stay whole") {
  const Format q4_k = formats::q4_k(), q6_k = formats::q6_k();
  const Body turned = [=](Tensor x, Tensor a, Tensor b, Tensor c) {
    const Tensor heads = unflatten(times_blocks(x, a, q4_k) * times_blocks(x, b, q6_k), -1, {2, 160});
    return Tensors{reverse(heads, -1) + heads, times_blocks(x, c, q6_k)};
  };
  check({"siblings", {{f32, {up_to("T", 16, 2), 256}}, random_blocks(q4_k, 320, 256), random_blocks(q6_k, 320, 256), random_blocks(q6_k, 7, 256)}, turned, with_rows({3})},
        {{warp_specialised, "m64n16k16"}, {warp_specialised, "m64n16k16", 2 * f16_error}});
}

TEST_CASE("a deep matmul of few tiles takes k in parts") {
  const Format q8_0 = formats::q8_0();
  const Body residual = [=](Tensor x, Tensor w, Tensor y) { return y + times_blocks(x, w, q8_0); };
  const Dim tokens = up_to("T", 20, 2);
  check({"parts", {{f32, {tokens, 4320}}, random_blocks(q8_0, 21, 4320), {f32, {tokens, 21}}}, residual, with_rows({19})},
        {{split_k, "m64n16k16"}, {split_k, "m64n16k16", f16_error}});
}

TEST_CASE("a shallow matmul is one launch") {
  const Body linear = [](const Net& n, Tensor x) { return nn::linear(n / "a", nn::layer_norm(n / "norm", x), 123); };
  check({"f16", {{f32, {up_to("T", 16'384, 2), 40}}}, linear, with_rows({131}, f16)}, {{tiled, "m64n128k16"}, {tiled, "m64n128k16", f16_error}});
}

TEST_CASE("tf32 operands may lie either way, with any depth") {
  const Body products = [](Tensor x, Tensor w, Tensor y, Tensor v) { return Tensors{contract(x, w), matmul(swap_axes(y, 0, 1), v)}; };
  const Dim tokens = up_to("T", 16'384, 2), few = up_to("T", 4'200, 2);
  check({"whole vectors", {{f32, {tokens, 72}}, {f32, {124, 72}}, {f32, {72, 4 * tokens}}, {f32, {72, 124}}}, products, with_rows({35})}, {{tiled, "m64n128k8.f32.tf32", f16_error}});
  check({"ragged", {{f32, {few, 37}}, {f32, {21, 37}}, {f32, {37, few}}, {f32, {37, 21}}}, products, with_rows({67})}, {{tiled, "m64n8k8.f32.tf32", f16_error}});
}
// clang-format on

} // namespace
} // namespace fh::test
