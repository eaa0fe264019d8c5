// Cases that ask for gradients themselves, or that are here for the sake of their gradients.
#include "tests/codegen/cases/cases.h"

namespace fh::test {
namespace {

// clang-format off
Tensor block(const Scope& scope, Tensor x) {
  return x + nn::linear(scope / "down", silu(nn::linear(scope / "up", nn::rms_norm(scope / "norm", x, 1e-6), 40)), 19);
}

/// A step of descent with momentum.
Tensor descend(const Net& n, Tensor loss) {
  for (const auto& [parameter, gradient] : grad(loss, n.model.parameters())) {
    const State velocity = (n / "velocity").state(parameter.name, f32, parameter.shape());
    const Tensor next = velocity * 0.5 + gradient;
    n.entry.write(velocity, next), n.entry.write(parameter, parameter - next * 0.1);
  }
  return loss;
}

} // namespace

Cases gradient_cases() {
  const Dim B = up_to("B", 3), T = up_to("T", 20), S = up_to("S", 30);
  const Options five_calls{.calls = each_of("T", {7, 1, 20, 2, 13})};
  return {
    {"smooth functions of one", {between({f32, {T}}, 0.1, 3), {f32, {T}}}, [](Tensor x, Tensor y) {
       return stack({sqrt(x), log(x), log1p(x), -y, abs(y), floor(y), round(y), exp(y), expm1(y), tanh(y), sigmoid(y), erf(y), sin(y), cos(y)}, 0); }},
    {"smooth functions of two", {between({f32, {T}}, 0.5, 3), {f32, {T}}}, [](Tensor x, Tensor y) {
       return stack({x + y, x - y, x * y, y / x, pow(x, y), pow(y, 2), pow(x, 0), maximum(x, y), minimum(x, y), where(x < y, x, y * y)}, 0); }},
    {"conversions between floats", {{f64, {T}}, {f32, {T}}}, [](Tensor x, Tensor y) { return convert(x * convert(y, f64), f32) + convert(convert(y * 4, i32), f32); }},
    {"wide and overlapping windows", {{f32, {3, T + 40}}},
     [](Tensor x) { return Tensors{windows(x, 1, 17), windows(x, 1, 4, 1, 3), slice(x, 1, 2, 30) * slice(x, 1, 9, 37), slice(x, 0, 1, 3), at(x, 1, -2)}; }},
    {"a learned mask", {{f32, {B, T, 4, 6}}, {f32, {B, 9, 2, 6}}}, [](const Net& n, Tensor q, Tensor k) {
       return attention(q, k, k, {.causal = true, .window = 5, .mask = n.parameter("bias", {4, 1, 9}, Fill::uniform(-1, 1))}); }},
    {"a fixed float mask", {{f32, {T, 4, 6}}, {f32, {S, 2, 6}}, {f32, {S, 2, 9}}, between({i32, {T, S}}, -3, 3)},
     [](Tensor q, Tensor k, Tensor v, Tensor bias) { return attention(q, k, v, {.mask = where(bias < -1, -infinity, convert(bias, f32))}); }},
    {"self-attention of one tensor", {{f32, {T, 2, 9}}}, [](Tensor x) { return attention(x, x, x, {.causal = true}) * x; }},
    {"softmax behind a mask", {spoiled({f32, {T, 19}}, -infinity, [](int64_t i) { return i % 3 == 0; })}, [](Tensor x) { return softmax(x); }},
    {"stop_gradient", {{f32, {T, 19}}}, [](Tensor x) { return x * stop_gradient(tanh(x)); }},
    {"custom_gradient", {{f32, {T, 19}}, {f32, {19}}}, [](Tensor x, Tensor y) {
       const Tensor product = x * y, result = sin(product);
       return custom_gradient(result, {x, y}, [&](Tensor g) { const Tensor inner = g * cos(product); return Tensors{inner * y, sum(inner * x, 0)}; }) * x; }},
    {"custom_gradient in a scan", {{f32, {19}}, {f32, {T, 19}}}, [](Tensor start, Tensor x) {
       return scan({start}, {x}, [](const Tensors& carry, const Tensors& now) {
         const Tensor total = carry[0] + now[0];
         return Step{{custom_gradient(sin(total), {total}, [&](Tensor g) { return Tensors{g * cos(total)}; })}}; }).carry; }},
    {"recompute", {{f32, {T, 19}}}, [](const Net& n, Tensor x) {
       const Tensor y = recompute(x, [&](Tensor in) { return block(n / "a", in); });
       return recompute(y, [&](Tensor in) { return block(n / "b", in) * x; }); }},
    {"recompute: nested, empty and leaking", {{f32, {T, 19}}}, [](const Net& n, Tensor x) {
       Tensor inner;
       const Tensor y = recompute(x, [&](Tensor in) { inner = tanh(in); return sin(recompute(inner, [&](Tensor deep) { return block(n, deep); })); });
       return recompute(y, [](Tensor in) { return in; }) * inner; }},
    {"recompute: a scan and attention", {{f32, {T, 2, 8}}}, [](Tensor x) {
       return recompute(x, [](Tensor in) {
         const Tensor y = scan({at(in, 0, 0)}, {in}, [](const Tensors& carry, const Tensors& now) { return Step{{tanh(carry[0] + now[0])}, carry}; }).outputs[0];
         return attention(y, in, y); }); }},
    {"grad: with respect to an inner value", {{f32, {T, 19}}}, [](Tensor x) {
       const Tensor y = tanh(x);
       return grad(sum(sin(y) * x), Tensors{y, x, y}); }},
    {"grad: of second order", {{f32, {T, 19}}}, [](const Net& n, Tensor x) {
       const Tensor slope = grad(sum(softmax(nn::linear(n, x, 7)) * slice(x, 1, 0, 7)), x);
       return grad(sum(square(slope)), x); }},
    {"grad: twice through a scan", {{f32, {7}}, {f32, {T, 7}}}, [](Tensor w, Tensor x) {
       const Tensor h = scan({w}, {x}, [&](const Tensors& carry, const Tensors& now) { return Step{{tanh(carry[0] * w * 0.5 + now[0])}}; }).carry[0];
       return Tensors{h, grad(sum(h), w), grad(sum(h * h), x)}; }},
    {"training: a block", {{f32, {T, 19}}}, [](const Net& n, Tensor x) { return descend(n, mean(square(block(n, x)))); }, five_calls},
    {"training: tied, with a frozen part", {between({i32, {T}}, 0, 23)}, [](const Net& n, Tensor tokens) {
       const Tensor x = nn::linear(n / "frozen", nn::embedding(n / "table", tokens, 23, 19), 19);
       (n / "frozen").freeze();
       return descend(n, -mean(gather(log_softmax(nn::linear(n / "table", x, 23)), reverse(tokens, 0), 1, 1))); }, five_calls},
    {"parameters that trade places", {{f32, {T, 19}}}, [](const Net& n, Tensor x) {
       const Tensor y = nn::linear(n / "a", nn::linear(n / "b", x, 19), 19);
       const Parameters both = n.model.parameters();
       n.entry.write(both[0], swap_axes(both[1], 0, 1)), n.entry.write(both[1], both[0]);
       return y; }, five_calls},
  };
}
// clang-format on

} // namespace fh::test
