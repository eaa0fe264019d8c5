// Differentiates every op case. To run one: gradients_test "*every case*" -c "NAME"
#include "tests/codegen/cases/cases.h"
#include "tests/support/catch.h"
#include "tests/support/harness/differences.h"
#include "tests/support/harness/expected.h"
#include "tests/support/harness/jit.h"
#include "tests/support/harness/runs.h"

namespace fh::test {
namespace {

enum class Kind : uint8_t {
  smooth,
  no_slope,   ///< on a kink, or with an infinite loss; the code must still agree with the evaluator
  steep,      ///< rounding to f32 swamps the gradient, so it is checked in f64 only
  not_finite, ///< on purpose, and so is the gradient
};

/// Lists the cases that are not smooth, by the start of their names.
const std::vector<std::pair<std::string_view, Kind>>& exceptions() {
  using enum Kind;
  static const std::vector<std::pair<std::string_view, Kind>> all = {
      {"float arithmetic", not_finite},
      {"float functions", not_finite},
      {"identities that do not hold", not_finite},
      {"convert: ", not_finite},
      {"causal: NaN in the last", not_finite},
      {"NaN in unused cache slots", not_finite},
      {"clamp keeps NaN", no_slope},
      {"reduce rows: NaN", no_slope},
      {"reduce rows: infinity", no_slope},
      {"reduce columns: NaN", no_slope},
      {"softmax: masked", no_slope},
      {"top k: NaN", no_slope},
      {"top k: nothing finite", no_slope},
      {"top k: zeros", no_slope},
      {"top k: f16", no_slope},
      {"linear: NaN stays in its row", no_slope},
      {"activations: far out", no_slope},
      {"stop_gradient", no_slope},
      {"quantized: ", no_slope}, // the gradient ignores the rounding
      {"cached attention: i8", no_slope},
      {"a projection into bytes", no_slope},
      {"bytes: zero", not_finite},
      {"not finite and quantized", not_finite},
      {"attention: large logits", steep},
      {"attention: all scores very low", steep},
  };
  return all;
}

Kind kind_of(const Case& one) {
  for (const auto& [start, kind] : exceptions())
    if (one.name.starts_with(start)) return kind;
  return Kind::smooth;
}

/// Raises the lower bounds where no call needs them, since code for sizes of 1 takes long to compile.
void keep_calls(Instance& instance, std::vector<Instance::Call> calls) {
  instance.calls = std::move(calls);
  for (const auto& size : instance.calls[0].sizes) {
    const std::string& name = size.first;
    if (std::ranges::any_of(instance.calls, [&](const auto& call) { return call.sizes.at(name) <= 1; }))
      continue;
    for (const std::string& bound : {name + "(0,", name + "(1,"})
      replace_all(instance.text, bound, name + "(2,");
  }
}

/// Of the usual calls this keeps that of odd sizes, one with a size of 1, and an empty one.
Instance backward_form(const Case& one) {
  Instance instance(one, Form::gradients);
  const std::vector<Instance::Call>& calls = instance.calls;
  if (calls.size() < 3) return instance;
  if (instance.has_state) {
    keep_calls(instance, {calls.begin(), calls.begin() + 3});
    return instance;
  }
  std::vector<Instance::Call> kept(calls.end() - 3, calls.end() - 1);
  if (std::ranges::any_of(calls[0].inputs, [](const auto& input) { return input.second.size() == 0; }))
    kept.insert(kept.begin(), calls[0]);
  keep_calls(instance, kept);
  return instance;
}

Arrays as_arrays(const RawOutputs& raw, const Arrays& like) {
  Arrays arrays;
  for (const auto& [name, array] : like) arrays.emplace(name, Array(array.dtype, array.shape, raw.at(name)));
  return arrays;
}

void check_against_differences(const Case& one, const Instance& backward, const std::string& target) {
  Instance wide = in_f64(backward);
  if (!wide.has_state) keep_calls(wide, {wide.calls.back()});
  const std::vector<Arrays> evaluated = expected_results(wide);
  const std::vector<RawOutputs> compiled = run(*compile_and_load(wide.text, target), wide);
  const std::string difference =
      first_wrong_slope(in_f64(Instance(one)), wide,
                        {evaluated.back(), as_arrays(compiled.back(), evaluated.back())}) +
      first_mismatch(compiled, evaluated, wide, Match::gradient);
  CAPTURE(difference);
  CHECK(difference.empty());
}

void check_against_evaluator(const Instance& backward, const std::string& target) {
  const std::shared_ptr<const fh_model> model = compile_and_load(backward.text, target);
  const std::vector<RawOutputs> alone = run(*model, backward);
  const std::string difference = first_mismatch(alone, expected_results(backward), backward, Match::gradient);
  CAPTURE(difference);
  CHECK(difference.empty());
  CHECK(is_the_same_on_more_threads(*model, backward, alone));
}

void check(const Case& one) {
  const Instance backward = backward_form(one);
  if (backward.variables.empty()) return;
  const std::vector<std::string> targets = runnable_targets();
  const Kind kind = kind_of(one);
  // The CPU's run checks each rule against differences. The interpreter is slow, so there a case takes one
  // check.
  const bool takes_both = !targets[0].starts_with("cuda") || std::getenv("FHC_EVERY_TARGET") != nullptr;
  const bool is_in_f64 = kind == Kind::steep || (kind == Kind::smooth && one.name.size() % 4 == 0);
  if (takes_both ? kind != Kind::no_slope : is_in_f64)
    check_against_differences(one, backward, target_for(one.name, targets, 1));
  if (takes_both ? kind != Kind::steep : !is_in_f64)
    check_against_evaluator(backward, target_for(one.name, targets));
}

TEST_CASE("every case's gradients match differences in f64, and the evaluator on any number of threads") {
  static const Cases cases = all_cases();
  for (const Case& one : cases) {
    if (kind_of(one) == Kind::not_finite) continue;
    DYNAMIC_SECTION(one.name) { check(one); }
  }
}

TEST_CASE("differences check every op that a gradient can pass") {
  std::set<std::string> missing = all_ops();
  const Cases cases = all_cases();
  for (const Case& one : cases)
    if (kind_of(one) == Kind::smooth)
      for (const std::string& op : ops_with_gradients(Instance(one))) missing.erase(op);
  const std::set<std::string> without_gradients = {
      "parameter", "state",  "entry",   "output",  "write",   "yield",     "constant", "size",
      "dense",     "iota",   "top_k",   "map rem", "map eq",  "map ne",    "map lt",   "map le",
      "map and",   "map or", "map xor", "map shl", "map shr", "dequantize"};
  const std::set<std::string> made_by_passes = {
      "kernel",         "launch",     "loop",     "unpack", "optimization_barrier",
      "attention_grad", "interleave", "undefined"};
  std::erase_if(missing, [&](const std::string& op) { return made_by_passes.contains(op); });
  CHECK(missing == without_gradients);

  for (const auto& exception : exceptions()) {
    CAPTURE(exception.first);
    CHECK(std::ranges::any_of(cases, [&](const Case& one) { return one.name.starts_with(exception.first); }));
  }
}

} // namespace
} // namespace fh::test
