// Attention on a GPU's tensor cores: as exact as on the CPU, or with --tf32 as its rounded types explain.
#include "runtime/core/device_model.h"
#include "tests/codegen/cases/cases.h"
#include "tests/codegen/counters.h"
#include "tests/support/catch.h"
#include "tests/support/harness/expected.h"
#include "tests/support/harness/jit.h"
#include "tests/support/harness/runs.h"

namespace fh::test {
namespace {

struct Heads {
  int64_t queries, groups, key_width, value_width;
};

/// Attention over keys and values that are kept as these types.
struct Kept {
  DType keys, values;
  Dim tokens, length;
  Heads heads;
  Attention options = {.causal = true};
  Shape batch = {};
  double query_size = 2, key_size = 2, value_size = 2;
  /// Every seventh key is hidden by a mask, and holds this.
  std::optional<double> hidden = {};

  void add_inputs(std::vector<Input>& inputs, DType dtype, int64_t width, double size) const {
    const auto add = [&](DType type, int64_t last, double low, double high) {
      const Input plain = between({type, joined(batch, {length, heads.groups, last})}, low, high);
      const auto is_hidden = [in_key = heads.groups * last](int64_t i) { return i / in_key % 7 == 3; };
      inputs.push_back(hidden && type != i8 ? spoiled(plain, *hidden, is_hidden) : plain);
    };
    if (dtype != i8) return add(dtype, width, -size, size);
    add(i8, width, -128, 128);
    add(f32, width % 32 == 0 ? width / 32 : 1, size / 1000, size / 100);
  }

  Tensor attend(const Tensors& inputs) const {
    const Tensor* next = inputs.begin() + 1;
    const auto take = [&](DType dtype) {
      next += dtype == i8 ? 2 : 1;
      return dtype == i8 ? nn::from_bytes({next[-2], next[-1]}) : next[-1];
    };
    const Tensor k = take(keys);
    const Tensor v = take(values);
    return attention(inputs[0], k, v, {options.causal, options.window, hidden ? *next : Tensor()});
  }

  Case as_case(const std::string& name, const std::vector<Sizes>& calls) const {
    std::vector inputs = {
        between({f32, joined(batch, {tokens, heads.queries, heads.key_width})}, -query_size, query_size)};
    add_inputs(inputs, keys, heads.key_width, key_size);
    add_inputs(inputs, values, heads.value_width, value_size);
    if (hidden) inputs.push_back(cycling({boolean, {length}}, {1, 1, 1, 0, 1, 1, 1}));
    // A body says by its parameters how many inputs it takes.
    inputs.resize(6, Input(f32, {1}));
    const auto body = [*this](Tensor a, Tensor b, Tensor c, Tensor d, Tensor e, Tensor f) {
      return attend({a, b, c, d, e, f});
    };
    return {name, inputs, body, {.calls = calls}};
  }
};

// clang-format off
Cases kept_cases() {
  const Dim keys = up_to("S", 9000, 0), tokens = up_to("T", 2000, 2), after_past = up_to("past", 200, 0) + tokens;
  const auto lengths = each_of("S", {0, 1, 17, 129, 530});
  const std::vector<Sizes> chunks = {{{"past", 0}, {"T", 3}}, {{"past", 130}, {"T", 19}}};
  Cases cases;
  const auto add = [&](const std::string& name, Kept kept, bool also_many = true) {
    cases.push_back(kept.as_case("one token: " + name, lengths));
    kept.tokens = tokens;
    kept.length = after_past;
    if (also_many) cases.push_back(kept.as_case("many tokens: " + name, chunks));
  };
  add("f16", {f16, f16, 1, keys, {4, 1, 128, 128}});
  add("bf16, seven heads to a group", {bf16, bf16, 1, keys, {14, 2, 48, 24}});
  add("ragged and mixed, in a window", {bf16, f16, 1, keys, {3, 1, 7, 18}, {.causal = true, .window = 70}});
  add("queries beyond f16", {f16, bf16, 1, keys, {2, 1, 16, 16}, {}, {}, 1e5, 4e-5, 1e30});
  add("NaN behind a mask", {f16, f16, 1, keys, {2, 2, 16, 16}, {}, {}, 2, 2, 2, not_a_number});
  add("infinity behind a mask", {bf16, bf16, 1, keys, {2, 1, 16, 16}, {}, {}, 2, 2, 2, infinity});
  add("bytes", {i8, i8, 1, keys, {4, 1, 128, 128}}, false);
  add("bytes, three scales and one", {i8, i8, 1, keys, {5, 1, 96, 72}}, false);
  add("bytes beyond f16", {i8, i8, 1, keys, {2, 1, 32, 32}, {}, {}, 1e-20, 4e20, 1e25}, false);
  add("bytes below f16, behind a mask", {i8, i8, 1, keys, {2, 1, 32, 64}, {}, {}, 1e9, 4e-9, 1e-12, not_a_number}, false);
  add("floats and bytes", {f32, i8, 1, keys, {7, 1, 64, 64}}, false);
  cases.push_back(Kept{f16, f16, 1, keys, {2, 1, 16, 16}, {}, {up_to("B", 200, 2)}}.as_case("one token: batches",
                  {{{"B", 2}, {"S", 9000}}, {{"B", 70}, {"S", 513}}, {{"B", 3}, {"S", 20}}}));
  cases.push_back(Kept{f16, f16, 1, keys, {2, 1, 272, 16}}.as_case("one token: a wide head", each_of("S", {5, 513})));
  cases.push_back(Kept{f16, f16, up_to("T", 40, 2), 100, {2, 1, 32, 32}}.as_case("many tokens: few rows", each_of("T", {2, 40})));
  // With one token and with several. The keys are computed, and the values lie the other way.
  const Dim few = up_to("T", 19);
  cases.push_back({"producers and a mask of floats", {{f32, {few, 4, 16}}, {f16, {37, 2, 16}}, {f16, {24, 2, 37}}, {f32, {few, 37}}},
                   [](const Net& n, Tensor q, Tensor k, Tensor v, Tensor mask) {
                     return attention(nn::rms_norm(n, q, 1e-6), -k, swap_axes(v, 0, 2), {.causal = true, .mask = mask}); },
                   {.calls = each_of("T", {1, 19})}});
  return cases;
}

/// Those of the common list that take different ways through tiles of tf32.
Cases float_cases() {
  const Dim tokens = up_to("T", 2000, 2);
  const std::set<std::string> chosen = {"attention: odd heads", "attention: no keys", "causal: more queries than keys",
      "a window of 37", "masked: whole rows by float", "masked: NaN behind bool", "causal: NaN in the last value"};
  Cases cases = attention_cases();
  std::erase_if(cases, [&](const Case& one) { return !chosen.contains(one.name); });
  REQUIRE(cases.size() == chosen.size());
  cases.push_back(Kept{f32, f32, tokens, tokens, {6, 2, 48, 48}}.as_case("heads of 48", each_of("T", {70})));
  return cases;
}
// clang-format on

/// The largest error, relative to the largest element. NaN where just one of the two is finite.
double largest_error(const Array& actual, const Array& expected) {
  double error = 0;
  double size = 1e-30;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double got = actual.elements[i].real;
    const double want = expected.elements[i].real;
    if (std::isfinite(got) != std::isfinite(want)) return not_a_number;
    if (!std::isfinite(want)) continue;
    error = std::max(error, std::abs(got - want));
    size = std::max(size, std::abs(want));
  }
  return error / size;
}

/// Runs it on tensor cores, and without a bank conflict.
std::vector<RawOutputs> results_on(const std::string& target, const Instance& instance) {
  const std::shared_ptr<const fh_model> model = compile_and_load(instance.text, target);
  take_counters();
  const std::vector<RawOutputs> results = run(*model, instance);
  check_for_bank_conflicts();
  CHECK_THAT(model->device->ptx, contains("mma.sync"));
  if (target != tf32_target) CHECK(is_the_same_on_more_threads(*model, instance, results));
  return results;
}

void check_rounded(const Instance& instance, const std::vector<Arrays>& expected) {
  // Four operands are rounded by half a unit each, and scores of a few magnify that.
  const double bound = 8 * (instance.text.find("bf16") == std::string::npos ? 0x1p-11 : 0x1p-8);
  const std::vector<RawOutputs> results = results_on(tf32_target, instance);
  for (size_t call = 0; call < results.size(); ++call) {
    for (const auto& [name, wanted] : expected[call]) {
      CAPTURE(call, name);
      CHECK(largest_error({wanted.dtype, wanted.shape, results[call].at(name)}, wanted) < bound);
    }
  }
}

TEST_CASE("attention reads 16-bit and 8-bit keys and values on tensor cores") {
  static const Cases cases = kept_cases();
  for (const Case& one : cases) {
    DYNAMIC_SECTION(one.name) {
      const Instance instance(one);
      const std::vector<Arrays> expected = expected_results(instance);
      CHECK(first_mismatch(results_on("cuda:sm_90", instance), expected, instance, Match::together).empty());
      check_rounded(instance, expected);
    }
  }
}

TEST_CASE("with --tf32 so do f32 attention and its gradient") {
  static const Cases cases = float_cases();
  for (const Case& one : cases) {
    DYNAMIC_SECTION(one.name) {
      for (const Form form : {Form::results, Form::gradients}) {
        if (form == Form::gradients && one.name.starts_with("causal: NaN")) continue;
        Instance instance(one, form);
        // With one key, a gradient is only what rounding leaves of a difference. The largest sizes are slow.
        if (instance.calls.size() > 2) instance.calls = {instance.calls.end()[-2]};
        check_rounded(instance, expected_results(instance));
      }
    }
  }
}

TEST_CASE("one token takes a second launch only past 512 keys") {
  const auto [length, launches] = GENERATE(table<int64_t, uint64_t>({{128, 1}, {512, 1}, {513, 2}}));
  const Instance instance(
      Kept{f16, f16, 1, up_to("S", 9000, 0), {1, 1, 8, 8}}.as_case("", each_of("S", {length})));
  const std::shared_ptr<const fh_model> model = compile_and_load(instance.text, "cuda:sm_80");
  take_counters();
  run(*model, instance);
  if (const std::optional<PtxsimCounters> counters = take_counters()) CHECK(counters->launches == launches);
}

} // namespace
} // namespace fh::test
