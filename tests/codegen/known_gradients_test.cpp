// Gradients whose right values are known by hand, above all those that other tools have got wrong.
#include "tests/support/catch.h"
#include "tests/support/harness/expected.h"
#include "tests/support/harness/jit.h"
#include "tests/support/harness/runs.h"

#include <cmath>

namespace fh::test {
namespace {

using Values = std::vector<double>;
using Results = std::vector<Values>;

// clang-format off
Input given(const Shape& shape, std::vector<Literal> values, DType dtype = f32) { return cycling({dtype, shape}, std::move(values)); }

/// The outputs of each call in turn, on which the code and the evaluator must agree.
Results results_of(std::vector<Input> inputs, Body body, std::vector<Sizes> calls = {{}}) {
  const Instance instance({"", std::move(inputs), std::move(body), {.calls = std::move(calls)}});
  const std::vector<Arrays> expected = expected_results(instance);
  const std::vector<RawOutputs> raw = run(*compile_and_load(instance.text, "native"), instance, 3);
  CHECK(first_mismatch(raw, expected, instance, Match::gradient).empty());
  Results results;
  for (size_t call = 0; call < raw.size(); ++call) {
    for (const auto& [name, like] : expected[call]) {
      if (name[0] > '9') continue;
      const Array array(like.dtype, like.shape, raw[call].at(name));
      Values& values = results.emplace_back();
      for (const Number element : array.elements) values.push_back(element.real);
    }
  }
  return results;
}

double distance(const Values& a, const Values& b) {
  double total = a.size() == b.size() ? 0 : infinity;
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) total = std::hypot(total, a[i] - b[i]);
  return total;
}

double norm(const Values& a) { return distance(a, Values(a.size())); }

TEST_CASE("a fused op does not cut the gradient") {
  // The evaluator fuses nothing.
  const Results gradients = results_of({{f32, {5, 19}}, {f32, {5, 2, 8}}}, [](const Net& n, Tensor x, Tensor weights) {
    const Tensor y = unflatten(nn::linear(n, x, 16), 1, {2, 8}), weight = n.model.parameters()[0];
    const nn::Rotation by = nn::rotation(n.model.range(0, 5), nn::rope_frequencies(n.model, 8, 100));
    Tensors all;
    for (const Tensor& fused : {nn::rms_norm(n / "rms", y, 1e-6), nn::layer_norm(n / "layer", y), softmax(y), nn::rope(y, by)})
      all.push_back(grad(sum(fused * weights), weight));
    return all; });
  for (const Values& gradient : gradients) CHECK(norm(gradient) > 1);
}

TEST_CASE("a broadcast operand is summed") {
  CHECK(results_of({given({1, 2}, {7, 9}), given({2, 2, 1}, {1, 2, 3, 4})}, [](Tensor a, Tensor columns) { return grad(sum(matmul(a, columns)), a); }) == Results{{4, 6}});
}

TEST_CASE("repeated indices add up") {
  const auto through_gather = [](Tensor x, Tensor indices, Tensor upstream) { return grad(sum(gather(x, indices) * upstream), x); };
  CHECK(results_of({given({1}, {0.1}), given({2}, {0, 0}, i32), given({2}, {0.2, 0.3})}, through_gather) == Results{{0.5}});
  CHECK(results_of({given({1}, {0.1}), given({100'000}, {0}, i32), given({100'000}, {0.25})}, through_gather) == Results{{25'000}});
}

TEST_CASE("a concat gives each part its own slice") {
  CHECK(results_of({given({1}, {5}), given({3}, {1, 2, 3})},
                   [](const Net& n, Tensor w, Tensor upstream) { return grad(sum(concat({n.model.full({2}, 8), w}, 0) * upstream), w); }) == Results{{3}});
}

TEST_CASE("a masked row, and NaN in a masked key, give zeros") {
  const DType mask_type = GENERATE(boolean, f32);
  const Literal seen = mask_type == boolean ? 1 : 0, unseen = mask_type == boolean ? Literal(0) : Literal(-infinity);
  const auto with_hidden = [&](double hidden) {
    return results_of({given({2, 1, 1}, {1, 2}), given({3, 1, 1}, {0, hidden, 0}), given({3, 1, 1}, {2, hidden, 4}), given({2, 3}, {seen, unseen, seen, unseen, unseen, unseen}, mask_type)},
                      [](Tensor q, Tensor k, Tensor v, Tensor mask) {
      const Tensor y = attention(q, k, v, {.mask = mask});
      return joined(Tensors{y}, grad(sum(y), Tensors{q, k, v})); });
  };
  CHECK(with_hidden(not_a_number) == Results{{3, 0}, {0, 0}, {-0.5, 0, 0.5}, {0.5, 0, 0.5}});
}

TEST_CASE("NaN in an unused cache slot reaches no gradient") {
  const Dim steps = up_to("T", 3), past = up_to("past", 2, 0);
  // The first call leaves NaN in the last slot.
  const Results results = results_of({given({steps, 1, 1}, {2, 4, 0})}, [=](const Net& n, Tensor x) {
    const Tensor values = nn::remember(n, "values", x * stop_gradient(x / x), {n.entry, past, 3});
    const Tensor y = attention(full_like(x, 0), values, values);
    return grad(sum(y), x); }, {{{"past", 0}, {"T", 3}}, {{"past", 1}, {"T", 1}}});
  CHECK(results[1] == Values{0.5});
}

TEST_CASE("the branch not taken gets exactly zero") {
  CHECK(results_of({given({2}, {-1, -4})}, [](Tensor x) { return grad(sum(where(x > 0, sqrt(x), x)), x); }) == Results{{1, 1}});
  CHECK(results_of({given({3}, {0, 1, -1})}, [](Tensor x) { return grad(sum(where(x > 0, x * log(x) + 4 / x, 0)), x); }) == Results{{0, -3, 0}});
}

TEST_CASE("ties share a gradient, and a kink has none") {
  CHECK(results_of({given({4}, {3, 0, 3, -1})}, [](Tensor x) { return Tensors{grad(max(x), x), grad(sum(maximum(x, 0)), x), grad(sum(abs(x)), x), grad(sum(relu(x)), x)}; }) ==
        Results{{0.5, 0, 0.5, 0}, {1, 0.5, 1, 0}, {1, 0, 1, -1}, {1, 0, 1, 0}});
}

TEST_CASE("a power of zero has no slope in its exponent, and a clamp passes the whole gradient at its bounds") {
  CHECK(results_of({given({3}, {0, -0.0, 0}), given({3}, {0, 0, 2})}, [](Tensor a, Tensor b) { return grad(sum(pow(a, b)), Tensors{a, b}); }) == Results{{0, 0, 0}, {0, 0, 0}});
  CHECK(results_of({given({5}, {-1, 0, 0.5, 1, 2})}, [](Tensor x) { return grad(sum(clamp(x, 0, 1)), x); }) == Results{{0, 1, 1, 1, 0}});
}

TEST_CASE("tied weights have one gradient, and step once") {
  Instance instance({"", {given({1}, {0}, i32)}, [](const Net& n, Tensor token) {
    const Tensor logits = nn::linear(n / "E", nn::embedding(n / "E", token, 2, 1), 2);
    const Gradients gradients = grad(sum(at(logits, 1, 1)), n.model.parameters());
    n.entry.apply(SGD{.rate = 0.25, .momentum = 0.5}, gradients);
    return gradients[0].value; }});
  const auto column = [](float first, float second) { const std::array values = {first, second}; return Array(f32, {2, 1}, std::as_bytes(std::span(values))); };
  instance.parameters.at("E.weight") = column(1, 2);
  const std::shared_ptr<const fh_model> model = compile_and_load(instance.text, "native");
  const RawOutputs after = run(*model, instance)[0];
  CHECK(after.at("0") == column(2, 1).bytes());
  CHECK(after.at("E.weight") == column(0.5, 1.75).bytes());
  CHECK(model->parameter_count == 1);
  CHECK(model->variable_count == 3); // the weight, its momentum and the step
}

TEST_CASE("a state passes the edges of chunks") {
  const int64_t chunk = GENERATE(2, 4);
  const Dim steps = up_to("T", 9);
  const Results results = results_of({spoiled(given({1, steps, 1, 1}, {0}), 1, [](int64_t i) { return i == 0; })}, [=](const Net& n, Tensor x) {
    const Tensor ones = full_like(x, 1);
    const Tensor h = nn::state_space_scan(x, {.dt = squeeze(ones, 3), .a = n.model.full({1}, -std::numbers::ln2), .b = ones, .c = ones, .chunk = chunk}).output;
    return Tensors{h, reverse(grad(sum(at(h, 1, -1)), x), 1)}; }, each_of("T", {5, 1, 2, chunk - 1, chunk + 1, 2 * chunk + 1}));
  const Values halves = {1, 0.5, 0.25, 0.125, 0.0625, 0x1p-5, 0x1p-6, 0x1p-7, 0x1p-8};
  CHECK(results[0].size() == 5);
  for (const Values& h : results) CHECK(distance(h, {halves.begin(), halves.begin() + std::ssize(h)}) < 1e-6);
}

TEST_CASE("heads take their groups in runs") {
  const int64_t chunk = GENERATE(1, 2);
  const Results results = results_of({given({1, 2, 2, 1}, {0, 1})}, [=](const Net& n, Tensor group) {
    const Tensor ones = n.model.full({1, 2, 4, 1}, 1);
    const Tensor y = at(nn::state_space_scan(ones, {.dt = squeeze(ones, 3), .a = n.model.full({4}, 0), .b = group, .c = full_like(group, 1), .chunk = chunk}).output, 1, 0);
    return Tensors{y, at(grad(sum(flatten(y) * n.model.constants({1, 2, 4, 8})), group), 1, 0)}; });
  CHECK(results == Results{{0, 0, 1, 1}, {3, 12}});
}

TEST_CASE("the layer norm of prices keeps its digits, and that of a constant stays finite") {
  const Results results = results_of({given({2, 4}, {10'000, 10'001, 10'002, 10'003, 10'000, 10'000, 10'000, 10'000})}, [](const Net& n, Tensor x) {
    const Tensor y = nn::layer_norm(n, x);
    const Tensor plain = (y - n.model.parameters()[1]) / n.model.parameters()[0];
    const Tensor gradient = grad(sum(at(plain, 1, 0)), x);
    return Tensors{at(plain, 0, 0), at(gradient, 0, 0), at(gradient, 0, 1)}; });
  CHECK(distance(results[0], {-1.3416, -0.4472, 0.4472, 1.3416}) < 1e-4);
  CHECK(distance(results[1], {0.2683, -0.3578, -0.0894, 0.1789}) < 1e-4);
  CHECK(distance(results[2], {237.17, -79.06, -79.06, -79.06}) < 1e-2);
}

TEST_CASE("the softmax of large logits has a finite gradient") {
  const Results results = results_of({given({3}, {1e6 + 1, 3e5, -7e5}), given({3}, {999'983, 1e5, 3e5}), given({}, {1}, i32)}, [](Tensor x, Tensor y, Tensor label) {
    const Tensor logits = x * y + y;
    return Tensors{softmax(logits), grad(cross_entropy(logits, label), x), grad(at(softmax(logits), 0, 0), x)}; });
  CHECK(results == Results{{1, 0, 0}, {999'983, -1e5, 0}, {0, 0, 0}});
}

TEST_CASE("stop_gradient, custom_gradient and a second derivative") {
  CHECK(results_of({given({2}, {1.25, -3})}, [](Tensor x) {
    const Tensor straight_through = custom_gradient(round(x) * x, {x}, [](Tensor g) { return Tensors{g * 7}; });
    return Tensors{grad(sum(x * stop_gradient(x)), x), straight_through, grad(sum(straight_through * 2), x), grad(sum(grad(sum(x * x * x), x)), x)}; }) ==
        Results{{1.25, -3}, {1.25, 9}, {14, 14}, {7.5, -18}});
}

TEST_CASE("recompute gives the same gradients in less memory") {
  const auto deep = [](bool recomputes) {
    return Instance({"", {{f32, {64, 16}}}, [=](const Net& n, Tensor x) {
      for (int layer = 0; layer < 8; ++layer) {
        const auto block = [&](Tensor in) { return in + nn::linear(n / layer / "down", tanh(nn::linear(n / layer / "up", in, 256)), 16); };
        x = recomputes ? recompute(x, block) : block(x);
      }
      return x; }}, Form::gradients);
  };
  const Instance plain = deep(false), frugal = deep(true);
  const std::shared_ptr<const fh_model> model = compile_and_load(frugal.text, "native");
  CHECK(first_mismatch(run(*model, frugal), expected_results(plain), plain, Match::together).empty());
  if (std::getenv("FHC_GUARD_ARENA") != nullptr) return; // then no two buffers share room
  CHECK(2 * model->arena_bytes < compile_and_load(plain.text, "native")->arena_bytes);
}

TEST_CASE("dropout keeps its rate and the mean, and draws anew for each seed, layer and step") {
  const Results results = results_of({given({20'000}, {3})}, [](const Net& n, Tensor x) {
    const State step = (n / "training").state("step", i64, {});
    n.entry.write(step, step + 1);
    const Tensor y = nn::dropout(n / "a", x, {0.25, 1});
    return Tensors{y, grad(sum(y), x) * 3, nn::dropout(n / "a", x, {0.25, 1}), nn::dropout(n / "a", x, {0.25, 2}), nn::dropout(n / "b", x, {0.25, 1})}; }, {{}, {}});
  const Values& y = results[0];
  CHECK(std::abs(std::ranges::count(y, 0) - 5000) < 250); // four deviations
  CHECK(std::ranges::count(y, 0) + std::ranges::count(y, 4) == 20'000);
  CHECK(results[1] == y);
  CHECK(results[2] == y);
  // Independent masks differ in 2 * 0.25 * 0.75 of the places.
  for (const size_t other : {3, 4, 5}) CHECK(std::abs(std::pow(distance(results[other], y) / 4, 2) - 7500) < 280);
}
// clang-format on

} // namespace
} // namespace fh::test
