// Backward passes with so many samples that a GPU fuses their kernels vertically and makes loops persistent.
// Only the bounds are large: the calls are small.
#include "runtime/core/device_model.h"
#include "tests/support/catch.h"
#include "tests/support/harness/expected.h"
#include "tests/support/harness/jit.h"
#include "tests/support/harness/runs.h"

namespace fh::test {
namespace {

/// Neither the rows of a tile, nor the widths, fill the fragments of `mma`.
Tensor gated_layers(const Net& n, Tensor x) {
  const Tensor hidden = nn::linear(n / "b", tanh(nn::linear(n / "a", x, 36, {true})), 14, {true});
  const Tensors halves = split(hidden, -1, {7, 7});
  return nn::linear(n / "c", nn::layer_norm(n / "norm", halves[0] * sigmoid(halves[1]), 1e-3), 64);
}

/// Products with a batch, a cumulative sum, and a loop that is divided by samples and heads.
Tensor chunked_scan(const Net& n, Tensor x) {
  const auto projected = [&](const char* name, const Shape& shape) {
    return unflatten(nn::linear(n / name, x, element_count(shape).value()), -1, shape);
  };
  const nn::StateSpace in{.dt = softplus(projected("dt", {4})),
                          .a = -exp(n.parameter("a", {4}, Fill::constant(-2), f32)),
                          .b = projected("b", {1, 8}),
                          .c = projected("c", {1, 8}),
                          .chunk = 16};
  return nn::state_space_scan(projected("x", {4, 8}), in).output;
}

Body recurrent(int64_t width) {
  return [=](const Net& n, Tensor x) { return nn::lstm(n / "lstm", x, width).output; };
}

Instance backward(const Shape& sample, const Body& body) {
  const Input input{f32, joined(Shape{up_to("B", 32, 2)}, sample)};
  return Instance({"fused", {input}, body, {.calls = each_of("B", {2})}}, Form::gradients);
}

bool has_kernel(const fh_model& model, const std::string& prefix) {
  return std::string_view(model.device->ptx).find(".entry " + prefix) != std::string_view::npos;
}

/// The largest of any gradient, relative to its norm.
double largest_error(const Arrays& expected, const RawOutputs& actual) {
  double largest = 0;
  for (const auto& [name, exact] : expected) {
    const Array computed(exact.dtype, exact.shape, actual.at(name));
    double error = 0;
    double norm = 0;
    for (int64_t i = 0; i < exact.size(); ++i) {
      error += std::pow(computed.elements[i].real - exact.elements[i].real, 2);
      norm += std::pow(exact.elements[i].real, 2);
    }
    if (std::isnan(error)) return error;
    largest = std::max(largest, std::sqrt(error / norm));
  }
  return largest;
}

TEST_CASE("vertical fusions on tensor cores round no more than tf32 explains") {
  const bool is_loop = GENERATE(false, true);
  const Instance instance = is_loop ? backward({64, 12}, chunked_scan) : backward({84, 20}, gated_layers);
  const std::shared_ptr<const fh_model> model = compile_and_load(instance.text, tf32_target);
  CHECK(has_kernel(*model, is_loop ? "fh_recurrence_" : "fh_fused_"));
  const std::vector<RawOutputs> results = run(*model, instance);
  // Each of some ten products on the way rounds both its operands by up to 2^-11.
  CHECK(largest_error(expected_results(instance)[0], results[0]) < 10 * 0x2p-11);
  CHECK(is_the_same_on_more_threads(*model, instance, results));
}

TEST_CASE("vertical fusions and recurrences on CUDA cores are as exact as single kernels") {
  // The weights of the first LSTM stay in registers, and those of the second do not fit there.
  const int64_t width = GENERATE(0, 64, 70);
  const Instance instance = width > 0 ? backward({3, 5}, recurrent(width)) : backward({84, 20}, gated_layers);
  const std::shared_ptr<const fh_model> model = compile_and_load(instance.text, "cuda:sm_90");
  CHECK(has_kernel(*model, width > 0 ? "fh_recurrence_" : "fh_fused_"));
  const std::vector<RawOutputs> results = run(*model, instance);
  CHECK(first_mismatch(results, expected_results(instance), instance, Match::gradient).empty());
  CHECK(is_the_same_on_more_threads(*model, instance, results));
}

// The interpreter reports a race if a thread's read of the old value is not ordered before the store.
TEST_CASE("a recurrence overwrites a carried value only once every thread of a reduction has read it") {
  const bool is_nested = GENERATE(false, true);
  const int64_t width = GENERATE(5, 200);
  const auto body = [=](Tensor start, Tensor total, Tensor steps) {
    const auto step = [&](const Tensors& old, const Tensors& now) {
      const Tensor x = old[0] + now[0];
      const Tensor part = sum(is_nested ? exp(x - max(x, 0, keep_axes)) : x, 0, keep_axes);
      return Step{{now[0], old[1] + tanh(part)}, {part}};
    };
    const Step last = scan({start, total}, {steps}, step);
    return Tensors{last.carry[1], last.outputs[0]};
  };
  const Instance instance({"carried", {{f32, {width}}, {f32, {1}}, {f32, {2, width}}}, body});
  const std::shared_ptr<const fh_model> model = compile_and_load(instance.text, "cuda:sm_90");
  CHECK(has_kernel(*model, "fh_recurrence_"));
  CHECK(first_mismatch(run(*model, instance), expected_results(instance), instance, Match::gradient).empty());
}

} // namespace
} // namespace fh::test
