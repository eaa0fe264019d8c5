#include "tests/codegen/cases/cases.h"

namespace fh::test {

// clang-format off
Cases layer_cases() {
  const Dim B = up_to("B", 3), T = up_to("T", 40);
  const auto activations = [](Tensor x) { return Tensors{relu(x), silu(x), gelu(x), gelu_tanh(x), softplus(x), elu(x)}; };
  const auto norms = [](const Net& n, Tensor x) { return Tensors{nn::rms_norm(n / "rms", x, 1e-6), nn::layer_norm(n / "layer", x)}; };
  return {
    {"activations", {between({f32, {T, 37}}, -6, 6)}, activations},
    {"activations: far out", {cycling({f32, {9}}, {-1e4, -200, -90, -20, 0, 20, 90, 200, 1e4})}, activations},
    {"norms", {{f32, {B, T, 37}}}, norms},
    {"norms: whole vectors", {{f32, {T, 576}}}, norms, {.storage = bf16}},
    {"norms: f64", {{f64, {T, 37}}}, norms},
    {"norms: prices", {cycling({f32, {T, 4}}, {10'000, 10'001, 10'002, 10'003})}, norms},
    {"norms: a constant series", {cycling({f32, {T, 37}}, {10'000})}, norms},
    {"norms: zeros", {cycling({f32, {3, 37}}, {0})}, norms},
    {"norms: f16 that would overflow", {spoiled({f16, {T, 576}}, 28'215, [](int64_t i) { return i % 576 == 100; })}, norms},
    {"embedding", {between({i32, {B, T}}, 0, 101)},
     [](const Net& n, Tensor tokens) { return nn::embedding(n / "table", tokens, 101, 37); }, {.match = Match::exact, .storage = bf16}},
    {"rope", {{f32, {B, T, 3, 10}}}, [=](const Net& n, Tensor x) {
       return nn::rope(x, nn::rotation(n.model.range(0, T), nn::rope_frequencies(n.model, 10, 10'000))); }},
    // The frequencies are powers of two, so that the angles are exact in f32.
    {"rope at far positions", {{f32, {T, 2, 8}}, between({i32, {T}}, 0, 1e6)},
     [](const Net& n, Tensor x, Tensor at) { return nn::rope(x, nn::rotation(at, n.model.constants({1, 0.5, 0x1p-5, 0x1p-12}))); }},
    {"folded weights: scales, a product and a concat", {{f32, {T, 37}}}, [](const Net& n, Tensor x) {
       const auto weight = [&](const Text& name, const Shape& shape) { return n.parameter(name, shape, Fill::uniform(-1, 1)); };
       const Tensor top = weight("top", {19, 37}), scaled = x * (1 + weight("gain", {37}));
       const Tensor merged = top + matmul(weight("up", {19, 3}), weight("down", {3, 37}));
       return Tensors{contract(scaled, concat({top, weight("bottom", {5, 37})}, 0)), contract(x, merged), contract(x, top)}; }, {.storage = bf16}},
    {"folded weights: slices and batches", {{f32, {3, T, 9}}}, [](const Net& n, Tensor x) {
       const auto weight = [&](const Text& name, const Shape& shape) { return n.parameter(name, shape, Fill::uniform(-1, 1)); };
       const Tensor stacked = stack({weight("a", {32, 9}), weight("b", {32, 9}), weight("c", {32, 9})}, 0);
       return Tensors{contract(x, stacked), matmul(x, weight("batch", {3, 9, 32})), contract(x, weight("odd", {3, 7, 9})),
                      contract(x, slice(weight("wide", {40, 9}), 0, 3, 24))}; }},
    {"causal convolution", {{f32, {B, T, 11}}}, [](const Net& n, Tensor x) {
       const Tensor taps = windows(pad(x, 1, 3, 0), 1, 4);
       return Tensors{silu(sum(taps * n.parameter("depthwise", {11, 4}, Fill::uniform(-1, 1)), -1)), nn::linear(n / "full", flatten(taps, -2, -1), 19)}; }},
    {"unrolled recurrence", {{f32, {B, 4, 7}}}, [=](const Net& n, Tensor x) {
       Tensor h = n.model.full({B, 9}, 0), c = h;
       for (int step = 0; step < 4; ++step) {
         const Tensors gates = split(nn::linear(n / "x", at(x, 1, step), 36, {true}) + nn::linear(n / "h", h, 36), -1, {9, 9, 9, 9});
         c = sigmoid(gates[1]) * c + sigmoid(gates[0]) * tanh(gates[2]);
         h = sigmoid(gates[3]) * tanh(c);
       }
       return h; }},
    {"images", {{f32, {B, 7, 6, 3}}}, [](const Net& n, Tensor x) {
       const Tensor y = nn::conv2d(n / "filters", x, 5, {3, 2, 1}, {true});
       return Tensors{average_pool2d(y, {2, 1, 1}), max_pool2d(x, {3, 2, 1}), nn::conv2d(n / "pixels", y, 4, {1})}; }, {.storage = f16}},
    {"images of many channels, by Winograd's products", {{f32, {B, 7, 6, 65}}}, [](const Net& n, Tensor x) {
       return nn::conv2d(n / "filters", x, 64, {3, 1, 1}, {true}); }},
  };
}
// clang-format on

} // namespace fh::test
