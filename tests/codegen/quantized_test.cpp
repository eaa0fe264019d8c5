// Quantized weights and caches, against references that the op cases do not have.
#include "tests/codegen/cases/blocks.h"
#include "tests/codegen/cases/cases.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/harness/expected.h"
#include "tests/support/harness/jit.h"
#include "tests/support/harness/runs.h"

#include <cmath>
#include <sstream>

namespace fh::test {
namespace {

constexpr uint64_t multiplier = 6364136223846793005;

/// The first output of each call, which is f32.
std::vector<std::vector<float>> compiled_outputs(const Instance& instance) {
  std::vector<std::vector<float>> outputs;
  for (const RawOutputs& raw : run(*compile_and_load(instance.text, "native"), instance, 2)) {
    std::vector<float>& values = outputs.emplace_back(raw.at("0").size() / sizeof(float));
    std::ranges::copy(raw.at("0"), std::as_writable_bytes(std::span(values)).begin());
  }
  return outputs;
}

std::vector<float> decoded(const Format& format, const Input& rows, int64_t row_length) {
  return compiled_outputs(
      Instance({"", {rows}, [=](Tensor x) { return dequantize(x, format, row_length); }}))[0];
}

TEST_CASE("each format decodes bit for bit as the gguf package does") {
  // See tests/peers/gguf_digests.py.
  std::istringstream lines(read_file(source_file("tests/codegen/gguf_digests.tsv")));
  int formats_seen = 0;
  std::string name;
  for (uint64_t recorded = 0; lines >> name >> recorded; ++formats_seen) {
    CAPTURE(name);
    const Format format = formats::parse(name);
    Input rows(i8, {37, format.row_bytes(1024)});
    rows.element = [&, state = uint64_t{1}](int64_t position, double) mutable {
      state = (state * multiplier) + 1;
      return static_cast<int8_t>((state >> 56) | (name == "mxfp4" && position % format.bytes == 0 ? 2 : 0));
    };
    uint64_t digest = 0;
    for (const float value : decoded(format, rows, 1024)) {
      digest = (digest * multiplier) + (std::isnan(value) ? 1 : std::bit_cast<uint32_t>(value));
      digest ^= digest >> 32;
    }
    CHECK(digest == recorded);
  }
  CHECK(formats_seen == 20);
}

TEST_CASE("the low half of a byte of Q4_0 is value i, and the high half value i + 16") {
  std::vector<Literal> bytes(18, 0x88 - 256);
  bytes[0] = 0x00, bytes[1] = 0x3C, bytes[2] = 0xF0 - 256;
  std::vector<float> expected(32, 0);
  expected[0] = -8, expected[16] = 7;
  CHECK(decoded(formats::q4_0(), cycling({i8, {1, 18}}, bytes), 32) == expected);
}

TEST_CASE("the largest bytes do not saturate on any target") {
  // Each pair is 255 x 127 twice before the zero is taken off, which is 64770.
  const Format unsigned_bytes{
      .name = "unsigned", .bytes = 34, .codes = {{formats::dense(2, 8, 32)}}, .scale = {0}};
  std::vector<Literal> bytes(34, 0);
  bytes[1] = 0x3C, bytes[2] = bytes[3] = -1;
  const Instance instance(
      {"", {cycling({f32, {32}}, {127}), cycling({i8, {1, 34}}, bytes)}, [=](Tensor x, Tensor rows) {
         return contract(x, dequantize(rows, unsigned_bytes, 32));
       }});
  for (const std::string& target : all_targets()) {
    CAPTURE(target);
    CHECK(
        Array(f32, {}, run(*compile_and_load(instance.text, target), instance)[0].at("0")).elements[0].real ==
        64770);
  }
}

TEST_CASE("with one scale for a row, every CPU agrees with the evaluator") {
  const Dim rows = up_to("M", 170);
  for (const auto& [format, depth] :
       {std::pair(formats::int8(), 77), {formats::int8({.is_asymmetric = true}), 300}}) {
    const Input x = spoiled({f32, {rows, depth}}, not_a_number, [=](int64_t i) { return i == 4 * depth; });
    Instance instance({"",
                       {x, random_blocks(format, 150, depth), random_blocks(format, 7, depth)},
                       [=](Tensor h, Tensor wide, Tensor narrow) {
                         return Tensors{contract(h, dequantize(wide, format, depth)),
                                        contract(h, dequantize(narrow, format, depth))};
                       },
                       {.calls = each_of("M", {1, 2, 5, 13, 145, 170})}});
    const Array by_units = expected_results(instance).back().at("0");
    replace_all(instance.text, "compute<int8>", "compute<int8_row>");
    const std::vector<Arrays> expected = expected_results(instance);
    CHECK(!mismatch(by_units, expected.back().at("0"), {}).empty());
    for (const std::string& target : all_targets()) {
      CAPTURE(format.name.view(), target);
      const std::vector<RawOutputs> results = run(*compile_and_load(instance.text, target), instance, 2);
      for (size_t call = 0; call < results.size(); ++call)
        for (const auto& [name, wanted] : expected[call])
          CHECK(mismatch(Array(f32, wanted.shape, results[call].at(name)), wanted, {}).empty());
    }
  }
}

TEST_CASE("rounding the activations costs under 2e-2") {
  for (const Case& one : quantized_cases()) {
    const Format* format = formats::named(one.name.substr(one.name.find(' ') + 1));
    // Codes that are floats meet the activations unrounded.
    if (!one.name.starts_with("quantized: ") || format == nullptr || format->codes.is_e4m3) continue;
    CAPTURE(one.name);
    // The op cases hold the kernels within 1e-5 of the evaluator that rounds.
    Instance instance(one);
    const Array rounded = expected_results(instance).back().at("0");
    replace_all(instance.text, "{compute = #fh.compute<int8>}", "");
    const Array exact = expected_results(instance).back().at("0");
    double error = 0;
    double norm = 0;
    for (int64_t i = 0; i < exact.size(); ++i) {
      error = std::hypot(error, rounded.elements[i].real - exact.elements[i].real);
      norm = std::hypot(norm, exact.elements[i].real);
    }
    CHECK(error > 0);
    CHECK(error < 2e-2 * norm);
  }
}

Input normal(const Shape& shape) {
  Input input(bf16, shape);
  input.element = [](int64_t, double random) {
    // Box and Muller's transform, with the angle from the low bits.
    return std::sqrt(-2 * std::log(1 - random)) * std::cos(2 * std::numbers::pi * std::ldexp(random, 24));
  };
  return input;
}

/// For each call, by how much an int8 cache moves an element of attention at most.
std::vector<double> cache_errors(const std::vector<Sizes>& calls) {
  const Dim queries = up_to("Q", 5), chunk = up_to("T", 4095);
  const auto with_cache = [&](DType dtype) {
    const Body body = [=](const Net& n, Tensor q, Tensor k, Tensor v) {
      const nn::Cache cache{n.entry, up_to("past", 4095, 0), 4096, dtype};
      const Tensor keys = nn::remember(n, "keys", convert(k, f32), cache);
      return attention(q, keys, nn::remember(n, "values", convert(v, f32), cache), {.causal = true});
    };
    return Instance({"",
                     {normal({queries, 14, 64}), normal({chunk, 2, 64}), normal({chunk, 2, 64})},
                     body,
                     {.calls = calls}});
  };
  const std::vector<std::vector<float>> got = compiled_outputs(with_cache(i8));
  const std::vector<Arrays> exact = expected_results(with_cache(f32));
  std::vector<double> errors(calls.size(), 0);
  for (size_t call = 0; call < calls.size(); ++call)
    for (size_t i = 0; i < got[call].size(); ++i)
      if (const double error = std::abs(got[call][i] - exact[call].at("0").elements[i].real);
          !(error <= errors[call]))
        errors[call] = std::isnan(error) ? infinity : error;
  return errors;
}

TEST_CASE("attention over an int8 cache stays near attention over floats") {
  std::vector<Sizes> calls = {{{"past", 0}, {"T", 5}, {"Q", 5}}};
  for (int64_t past = 5; past < 15; ++past) calls.push_back({{"past", past}, {"T", 1}, {"Q", 1}});
  calls.push_back({{"past", 0}, {"T", 4095}, {"Q", 5}});
  calls.push_back({{"past", 4095}, {"T", 1}, {"Q", 1}});
  const std::vector<double> errors = cache_errors(calls);
  const double shallow = *std::max_element(errors.begin(), errors.end() - 2);
  const double deep = *std::max_element(errors.end() - 2, errors.end());
  CHECK(shallow < 0.05);
  CHECK(deep < 0.005);
  CHECK(deep > 0);
}

} // namespace
} // namespace fh::test
