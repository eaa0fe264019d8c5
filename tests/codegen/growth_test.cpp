// Ops whose cost in time, code or memory could grow much faster than their work does.
#include "runtime/core/device_model.h"
#include "tests/codegen/counters.h"
#include "tests/support/harness/expected.h"
#include "tests/support/harness/jit.h"
#include "tests/support/harness/runs.h"

#include <ctime>

namespace fh::test {
namespace {

/// The processor's time, which other programs on the machine disturb far less than the clock's.
double seconds_of(const std::function<void()>& work) {
  const std::clock_t start = std::clock();
  work();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

// clang-format off
Instance top_of(int64_t length, int64_t k) { return Instance({"", {{f32, {length}}}, [=](Tensor x) { return top_k(x, k).indices; }}); }

TEST_CASE("the top tenth of a million takes about as long as a sort") {
  const Instance instance = top_of(1'000'000, 100'000);
  const std::shared_ptr<const fh_model> model = compile_and_load(instance.text, "native");
  std::vector<RawOutputs> results;
  std::vector<Arrays> sorted;
  const double selecting = seconds_of([&] { results = run(*model, instance); });
  CHECK(selecting < 5 * seconds_of([&] { sorted = expected_results(instance); }));
  CHECK(first_mismatch(results, sorted, instance, Match::exact).empty());
}

TEST_CASE("top-k on a GPU is not quadratic") {
  std::vector<uint64_t> instructions;
  for (const int64_t k : {256, 1024}) {
    const Instance instance = top_of(4 * k, k);
    const std::shared_ptr<const fh_model> model = compile_and_load(instance.text, "cuda:sm_80");
    if (!take_counters()) return;
    run(*model, instance);
    instructions.push_back(take_counters().value_or(PtxsimCounters()).instructions);
  }
  CHECK(instructions[1] < 8 * instructions[0]);
}

TEST_CASE("the threads of a GPU's scatter do not each read every index") {
  constexpr int64_t updates = 2048, width = 64;
  const Instance instance({"", {{f32, {4096, width}}, between({i32, {updates}}, 0, 4096), {f32, {updates, width}}},
                           [](Tensor x, Tensor rows, Tensor added) { return scatter_add(x, rows, added); }});
  const std::shared_ptr<const fh_model> model = compile_and_load(instance.text, "cuda:sm_80");
  if (!take_counters()) return;
  CHECK(first_mismatch(run(*model, instance), expected_results(instance), instance, Match::together).empty());
  CHECK(take_counters().value_or(PtxsimCounters()).instructions < 300 * updates * width);
}

TEST_CASE("a norm of transposed rows is not computed again for each column") {
  const auto running = [](bool is_transposed) {
    const Instance instance({"", {{f32, {1024, 1024}}}, [=](const Net& n, Tensor x) {
      return nn::linear(n / "a", nn::rms_norm(n / "norm", is_transposed ? swap_axes(x, 0, 1) : x, 1e-6), 64); }});
    const std::shared_ptr<const fh_model> model = compile_and_load(instance.text, "native");
    run(*model, instance);
    return seconds_of([&] { run(*model, instance); });
  };
  CHECK(running(true) < 4 * running(false));
}

TEST_CASE("a stack compiles in linear time") {
  const auto compiling = [](int count) {
    const Instance instance({"", {{f32, {4, 37}}}, [=](Tensor x) {
      Tensors parts;
      for (int i = 0; i < count; ++i) parts.push_back(x * (i + 2));
      return stack(parts, 0); }});
    return seconds_of([&] { compile_and_load(instance.text, "native"); });
  };
  compiling(2); // LLVM sets itself up at its first use.
  CHECK(compiling(1000) < 25 * compiling(100));
}

using Change = std::function<Tensors(Tensor flat, Tensor rows, Tensor updates)>;

/// Holds three calls to the evaluator, and gives the size of the arena. `change` gets a state with its first two
/// axes merged, and returns its new value and then any outputs.
int64_t arena_for(const std::string& target, const Change& change) {
  const Instance instance({"", {between({i32, {3}}, 0, 2048), {f32, {3, 8}}}, [&](const Net& n, Tensor rows, Tensor updates) {
    const State state = n.state("s", f32, {32, 64, 8});
    const Tensors results = change(flatten(state, 0, 1), rows, updates);
    n.entry.write(state, reshape(results[0], state.shape()));
    return Tensors(results.begin() + 1, results.end()); }, {.calls = std::vector<Sizes>(3)}});
  const std::shared_ptr<const fh_model> model = compile_and_load(instance.text, target);
  CHECK(first_mismatch(run(*model, instance), expected_results(instance), instance, Match::together).empty());
  return model->device != nullptr ? model->device->arena_bytes : model->arena_bytes;
}

TEST_CASE("a reshaped state changes in place, unless its old value is still needed") {
  const std::string target = GENERATE("native", "cuda:sm_90");
  CAPTURE(target);
  const std::vector<Change> in_place = {
    [](Tensor flat, Tensor rows, Tensor updates) { return Tensors{scatter(flat, rows, updates)}; },
    [](Tensor flat, Tensor, Tensor updates) { return Tensors{update(flat, updates, 0, 62)}; },
    [](Tensor flat, Tensor rows, Tensor updates) {
      const Tensor before = sum(flat, 0), once = scatter_add(flat, rows, updates);
      const Tensor twice = scatter_add(flatten(once), rows, at(updates, 1, 0));
      return Tensors{twice, before, gather(unflatten(twice, 0, {2048, 8}), rows)}; },
    [](Tensor flat, Tensor rows, Tensor updates) {
      return scan({flat}, {rows, updates}, [](const Tensors& old, const Tensors& now) {
        return Step{{reshape(scatter_add(flatten(old[0]), now[0], sum(now[1])), old[0].shape())}, {}}; }).carry; }};
  for (const Change& change : in_place) CHECK(arena_for(target, change) < 32 * 64 * 8);

  arena_for(target, [](Tensor flat, Tensor rows, Tensor updates) {
    const Tensor changed = scatter_add(flat, rows, updates);
    return Tensors{changed, changed - flat, changed}; });
  arena_for(target, [](Tensor flat, Tensor rows, Tensor updates) { return Tensors{flat + 1, scatter(flat, rows, updates)}; });
}
// clang-format on

} // namespace
} // namespace fh::test
