#include "tests/codegen/cases/cases.h"

#include <numeric>

namespace fh::test {
namespace {

// clang-format off
Body linear_to(int64_t width) {
  return [=](const Net& n, Tensor x) { return nn::linear(n / "a", x, width, {.bias = true}); };
}

/// Projections to queries, keys and values, as a decoder has them.
Body projections(int64_t head_width) {
  return [=](const Net& n, Tensor x) {
    const Tensor h = nn::rms_norm(n / "norm", x, 1e-6);
    const auto heads = [&](const char* name, int64_t count) { return unflatten(nn::linear(n / name, h, count * head_width, {true}), -1, {count, head_width}); };
    const nn::Rotation by = nn::rotation(n.model.range(0, x.extent(0)), nn::rope_frequencies(n.model, head_width, 10'000));
    return Tensors{nn::rope(heads("q", 3), by), nn::rope(heads("k", 1), by), heads("v", 2)};
  };
}

Body gated(int64_t inner) {
  return [=](const Net& n, Tensor x) {
    const Tensor h = nn::rms_norm(n / "norm", x, 1e-6);
    const Tensor gate = nn::linear(n / "gate", h, inner);
    const Tensor up = nn::linear(n / "up", h, inner);
    return x + nn::linear(n / "down", silu(gate) * up, x.extent(-1).value());
  };
}

Cases with_parameters() {
  const Dim B = up_to("B", 3), T = up_to("T", 40), M = up_to("M", 300);
  std::vector<int64_t> every_count(300);
  std::iota(every_count.begin(), every_count.end(), 1);
  const Fill fill = Fill::uniform(-1, 1);
  Cases cases = {
    {"linear: every number of rows", {{f32, {M, 19}}}, linear_to(53), {.calls = each_of("M", every_count)}},
    {"linear: one output", {{f32, {T, 37}}}, linear_to(1)},
    {"linear: one input", {{f32, {T, 1}}}, linear_to(37)},
    {"linear: a vector", {{f32, {577}}}, linear_to(1000)},
    {"linear: batches", {{f32, {B, T, 37}}}, linear_to(50)},
    {"linear: no rows", {{f32, {up_to("N", 9, 0), 5}}}, linear_to(7)},
    {"linear: very deep", {{f32, {T, 4099}}}, linear_to(67), {.storage = bf16}},
    {"linear: f64", {{f64, {T, 37}}}, linear_to(29)},
    {"linear: f16 input", {{f16, {T, 37}}}, linear_to(29)},
    {"linear: NaN stays in its row", {spoiled({f32, {T, 37}}, not_a_number, [](int64_t i) { return i % 111 == 37; })}, linear_to(29)},
    {"a parameter on the left", {{f32, {37, T}}}, [=](const Net& n, Tensor x) { return matmul(n.parameter("w", {29, 37}, fill), x); }},
    {"a parameter used both ways", {{f32, {T, 37}}}, [=](const Net& n, Tensor x) {
       const Tensor w = n.parameter("w", {29, 37}, fill);
       return Tensors{matmul(tanh(contract(x, w)), w), sum(w, 0), w}; }, {.storage = bf16}},
    {"views of a parameter", {{f32, {T, 20}}}, [=](const Net& n, Tensor x) {
       const Tensor w = n.parameter("w", {70, 40}, fill), v = n.parameter("v", {3, 9, 20}, fill);
       return Tensors{contract(x, slice(slice(w, 0, 3, 60), 1, 20, 40)), contract(x, flatten(v, 0, 1)), contract(x, at(v, 0, 1) * 2)}; }},
    {"a parameter for each batch", {{f32, {3, T, 20}}}, [=](const Net& n, Tensor x) { return contract(x, n.parameter("w", {3, 21, 20}, fill)); }, {.storage = f16}},
    {"views of a product", {{f32, {T, 37}}}, [=](const Net& n, Tensor x) {
       return Tensors{swap_axes(nn::linear(n / "a", x, 50), 0, 1), slice(nn::linear(n / "b", x, 50), 1, 7, 45), at(nn::linear(n / "c", x, 50), 0, -1),
                      swap_axes(unflatten(nn::linear(n / "d", x, 50), 1, {5, 10}), 0, 1), reverse(nn::linear(n / "e", x, 50), 1)}; }},
    {"a product split and joined", {{f32, {T, 37}}}, [=](const Net& n, Tensor x) {
       const Tensors parts = split(nn::linear(n / "a", x, 150), 1, {70, 70, 10});
       return Tensors{silu(parts[0]) * parts[1], concat({parts[2], x}, 1)}; }},
    {"a product with many readers", {{f32, {T, 37}}}, [=](const Net& n, Tensor x) {
       const Tensor y = nn::linear(n / "a", x, 37);
       return Tensors{y, relu(y), softmax(y), y + reverse(y, 0), convert(y, bf16), y > 0, sum(y, 0), nn::linear(n / "b", y, 37) + y}; }},
    {"a product beside its own transpose", {{f32, {37, 37}}}, [=](const Net& n, Tensor x) { const Tensor y = nn::linear(n / "a", x, 37); return y + swap_axes(y, 0, 1); }},
    {"siblings of which one needs the other", {{f32, {T, 37}}}, [=](const Net& n, Tensor x) {
       const Tensor a = nn::linear(n / "a", x, 29);
       return nn::linear(n / "b", x, 29) * softmax(a) + nn::linear(n / "c", a, 29); }},
    {"fused producers", {{f32, {T, 37}}, {f32, {19, T}}, between({i32, {T}}, 0, 19)}, [=](const Net& n, Tensor x, Tensor y, Tensor i) {
       return Tensors{nn::linear(n / "a", nn::layer_norm(n / "norm", x), 29), nn::linear(n / "b", gelu(x), 29), nn::linear(n / "c", swap_axes(y, 0, 1), 29),
                      nn::linear(n / "d", concat({x, swap_axes(y, 0, 1)}, 1), 29), nn::linear(n / "e", gather(swap_axes(y, 0, 1), abs(i) * 2), 29)}; }},
    {"projections: heads of 64", {{f32, {up_to("T", 20), 96}}}, projections(64), {.storage = bf16}},
    {"projections: heads of 10", {{f32, {up_to("T", 20), 37}}}, projections(10)},
    {"gated: whole tiles", {{f32, {up_to("T", 96), 128}}}, gated(384), {.storage = bf16}},
    {"gated: deep and ragged", {{f32, {T, 531}}}, gated(601), {.storage = f16}},
  };
  for (const DType storage : {f32, bf16, f16}) {
    cases.push_back({named("linear: deep and ragged, ", storage), {{f32, {M, 601}}}, linear_to(131), {.storage = storage}});
    cases.push_back({named("linear: whole tiles, ", storage), {{f32, {96, 1024}}}, linear_to(192), {.storage = storage}});
    cases.push_back({named("a transposed parameter: ", storage), {{f32, {T, 37}}},
                     [=](const Net& n, Tensor x) { return matmul(x, n.parameter("w", {37, 53}, fill)); }, {.storage = storage}});
    cases.push_back({named("tied with a lookup: ", storage), {between({i32, {T}}, 0, 101)}, [](const Net& n, Tensor tokens) {
                       const Tensor x = nn::embedding(n / "table", tokens, 101, 37);
                       return Tensors{x, nn::linear(n / "table", x, 101)}; }, {.storage = storage}});
  }
  return cases;
}

Cases without_parameters() {
  const Dim B = up_to("B", 3), M = up_to("M", 40), N = up_to("N", 70), K = up_to("K", 50, 0);
  const auto product = [](Tensor a, Tensor b) { return matmul(a, b); };
  return {
    {"matmul: every size at run time", {{f32, {M, K}}, {f32, {K, N}}}, product},
    {"matmul: 300", {{f32, {300, 300}}, {f32, {300, 300}}}, product},
    {"matmul: whole tiles", {{f32, {96, 1024}}, {f32, {1024, 128}}}, product},
    {"matmul: run-time depth past a block", {{f32, {7, up_to("K", 1100)}}, {f32, {up_to("K", 1100), 19}}}, product},
    {"matmul: no depth", {{f32, {3, 0}}, {f32, {0, 5}}}, product},
    {"matmul: no columns", {{f32, {3, 5}}, {f32, {5, 0}}}, product},
    {"matmul: f64", {{f64, {M, 37}}, {f64, {37, 29}}}, product},
    {"matmul: bf16 and f16", {{bf16, {M, 37}}, {f16, {37, 29}}}, product},
    {"matmul: batches", {{f32, {B, 2, M, 19}}, {f32, {B, 2, 19, 23}}}, product},
    {"matmul: batches that broadcast", {{f32, {B, 1, 5, 19}}, {f32, {4, 19, N}}}, product},
    {"matmul: by a vector", {{f32, {M, 37}}, {f32, {37}}}, product},
    {"matmul: of a vector", {{f32, {37}}, {f32, {B, 37, 19}}}, product},
    {"matmul: two vectors", {between({f32, {N}}, 0, 1), between({f32, {N}}, 0, 1)}, product},
    {"contract", {{f32, {B, M, 3, 37}}, {f32, {B, N, 37}}}, [](Tensor a, Tensor b) { return contract(a, b); }},
    {"a matrix with itself", {{f32, {M, 37}}}, [](Tensor x) { return Tensors{contract(x, x), matmul(swap_axes(x, 0, 1), x)}; }},
    {"einsum", {{f32, {B, M, 2, 7}}, {f32, {B, 9, 2, 7}}}, [](Tensor a, Tensor b) {
       return Tensors{einsum("bthd,bshd->bhts", a, b), einsum("bthd,bshd->st", a, b), einsum("bthd,bsgd->gtb", a, b), einsum("bthd,bshd->dbths", a, b)}; }},
  };
}
// clang-format on

} // namespace

Cases contraction_cases() {
  Cases cases = with_parameters();
  std::ranges::move(without_parameters(), std::back_inserter(cases));
  return cases;
}

} // namespace fh::test
