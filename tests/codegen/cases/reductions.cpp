#include "tests/codegen/cases/cases.h"

namespace fh::test {

// clang-format off
Cases reduction_cases() {
  const Dim B = up_to("B", 4), T = up_to("T", 70), N = up_to("N", 9, 0);
  const auto along = [](int64_t axis) { return [=](Tensor x) { return Tensors{sum(x, axis), max(x, axis), min(x, axis)}; }; };
  const auto softmaxes = [](Tensor x) { return Tensors{softmax(x), log_softmax(x)}; };
  const auto ranks = [](Tensor x) { const TopK top = top_k(x, 5); return Tensors{top.values, top.indices, argmax(x), argmax(x, 0, keep_axes)}; };
  const auto cumsums = [](Tensor x) { return Tensors{cumsum(x, 0), cumsum(x, 1), reverse(cumsum(reverse(x, 1), 1), 1)}; };
  const auto every = [](int64_t period) { return [=](int64_t position) { return position % period == period - 1; }; };
  Cases cases = {
    {"reduce rows: run-time length", {{f32, {B, T}}}, along(1)},
    {"reduce rows: whole vectors", {{f32, {64, 256}}}, along(1)},
    {"reduce rows: long", {between({f32, {2, up_to("N", 100'000)}}, 0, 1)}, along(1)},
    {"reduce rows: all negative", {between({f32, {3, T}}, -9, -1)}, along(1)},
    {"reduce rows: empty", {{f32, {3, N}}}, along(1)},
    {"reduce rows: empty i32", {{i32, {3, 0}}}, along(1)},
    {"reduce rows: no rows", {{f32, {N, 5}}}, along(1)},
    {"reduce rows: NaN", {spoiled({f32, {40, 37}}, not_a_number, every(53))}, along(1)},
    {"reduce rows: infinity", {spoiled({f32, {40, 37}}, -infinity, every(53))}, along(1)},
    {"reduce columns", {{f32, {T, 37}}}, along(0)},
    {"reduce columns: many tasks", {{f32, {301, 1024}}}, along(0)},
    {"reduce columns: NaN", {spoiled({f32, {19, 37}}, not_a_number, every(53))}, along(0)},
    {"reduce columns: empty", {{f32, {N, 19}}}, along(0)},
    {"reduce several axes", {between({f32, {B, 5, T, 3}}, -1, 2)},
     [](Tensor x) { return Tensors{sum(x), sum(x, {0, 2}), max(x, {1, 3}, keep_axes), mean(x, {2, 3}), min(x, {0, 1})}; }},
    {"reduce views", {{f32, {T, 19}}, {f32, {T, 6}}}, [](Tensor a, Tensor b) {
       return Tensors{sum(swap_axes(a, 0, 1), 1), sum(concat({a, b}, 1), 1), max(windows(a, 1, 3, 2), -1), sum(unsqueeze(a, 2) * unsqueeze(b, 1), 1), sum(pad(b, 1, 1, 1, 3), 1)}; }},
    {"reduce a reduction", {{f32, {B, T, 19}}},
     [](Tensor x) { return Tensors{max(sum(x, 2), 1), sum(x - max(x, 1, keep_axes), 2), x / sum(abs(x))}; }},
    {"a row's total used along a column", {{f32, {19, 19}}},
     [](Tensor x) { return Tensors{x - sum(x, 1), swap_axes(x, 0, 1) - sum(x, 1, keep_axes), x - reverse(max(x, 1, keep_axes), 0)}; }},
    {"softmax", {{f32, {B, T}}}, softmaxes},
    {"softmax: a vocabulary", {between({f32, {3, 49'152}}, -10, 10)}, softmaxes},
    {"softmax: large logits", {between({f32, {T, 37}}, -1e4, 1e4)}, softmaxes},
    {"softmax: masked", {spoiled({f32, {T, 37}}, -infinity, every(3))}, softmaxes},
    {"softmax: bf16", {{bf16, {T, 37}}}, softmaxes},
    {"softmax of columns", {{f32, {T, 37}}}, [](Tensor x) { return softmax(x, 0); }},
    // Rounding the product once here and not there would leave exp an argument of thousands.
    {"softmax of huge products", {between({f32, {T, 37}}, -1e6, 1e6), between({f32, {37}}, 1e5, 1e6)},
     [](Tensor x, Tensor y) { return softmax(x * y + y); }},
    {"cross entropy", {{f32, {T, 101}}, between({i32, {T}}, 0, 101)},
     [](Tensor x, Tensor labels) { return -mean(gather(log_softmax(x), labels, 1, 1)); }},
    {"top k", {{f32, {B, T + 4}}}, ranks},
    {"top k: ties", {between({i32, {B, 37}}, 0, 4)}, ranks},
    {"top k: NaN", {spoiled(spoiled({f32, {9, 37}}, not_a_number, every(29)), infinity, every(17))}, ranks},
    {"top k: nothing finite", {cycling({f32, {2, 7}}, {-infinity})}, ranks},
    {"top k: zeros of both signs", {cycling({f32, {2, 7}}, {-0.0, 0.0, -1})}, ranks},
    {"top k: lowest", {cycling({i64, {2, 5}}, {INT64_MIN, INT64_MIN, INT64_MAX})}, ranks},
    {"top k: f16", {{f16, {3, 1000}}}, ranks},
    {"cumsum", {{f32, {B, T}}}, cumsums},
    {"cumsum: many tasks", {{f32, {130, 515}}}, cumsums},
    {"cumsum: empty", {{f32, {N, 3}}}, cumsums},
    {"top k: long rows", {spoiled(spoiled({f32, {2, up_to("V", 5000) + 64}}, not_a_number, every(1999)), -infinity, every(17))},
     [](Tensor x) { return top_k(x, 64).indices; }},
    {"top k: many of a short row", {{f32, {B, 300}}}, [](Tensor x) { return top_k(x, 40).indices; }},
    {"top k: long row of ties", {between({i32, {140'000}}, -900, 900)}, [](Tensor x) { return top_k(x, 5).indices; }},
    {"top k: long row of zeros", {cycling({f16, {4100}}, {-0.0, 0.0, -1})}, [](Tensor x) { return top_k(x, 100).indices; }},
  };
  for (const DType dtype : {f64, bf16, f16, i8, i32, i64, boolean})
    cases.push_back({named("every sum: ", dtype), {{dtype, {T, 37}}},
                     [](Tensor x) { return Tensors{sum(x, 1), max(x, 0), min(x, 1), mean(x, 1), cumsum(x, 1)}; }});
  return cases;
}
// clang-format on

} // namespace fh::test
