// Batches large enough that their backward passes run in blocks of samples, and ops that forbid that.
#include "tests/codegen/cases/cases.h"

namespace fh::test {

// clang-format off
Cases sample_cases() {
  const Dim B = up_to("B", 17), many = up_to("B", 131);
  const auto layer = [](const Scope& s, Tensor x) { return tanh(nn::linear(s, x, 5, {true})); };
  return {
    {"samples: one in a block", {{f32, {B, 40, 3}}}, [=](const Net& n, Tensor x) { return layer(n / "b", nn::rms_norm(n / "norm", layer(n / "a", x), 1e-3)); }},
    {"samples: a last block that is short", {{f32, {many, 3, 3}}}, [=](const Net& n, Tensor x) { return Tensors{layer(n / "a", x), mean(x * x, 0)}; }},
    {"samples: recurrent", {{f32, {B, 20, 3}}}, [](const Net& n, Tensor x) { return nn::gru(n / "gru", nn::lstm(n / "lstm", x, 2).output, 2).output; }},
    {"samples: embedded and attended", {between({i32, {B, 12}}, 0, 7)}, [](const Net& n, Tensor ids) {
       const Tensor x = unflatten(nn::embedding(n / "words", ids, 7, 4), -1, {2, 2});
       return attention(x, x, x, {.causal = true}); }},
    {"samples: merged with steps in two orders", {{f32, {B, 24, 3}}}, [=](const Net& n, Tensor x) {
       return layer(n / "b", layer(n / "a", flatten(x, 0, 1)) * layer(n / "a", flatten(swap_axes(x, 0, 1), 0, 1))); }},
    {"samples: normalised across the batch", {{f32, {B, 40, 3}}}, [=](const Net& n, Tensor x) {
       const Tensor h = layer(n / "a", x);
       return layer(n / "b", h - mean(h, 0, keep_axes)); }},
    {"samples: numbered, counted and summed along the batch", {{f32, {B, 40, 3}}}, [=](const Net& n, Tensor x) {
       const Tensor place = convert(positions(x, 0), f32) / n.model.scalar(B, f32);
       return layer(n / "b", layer(n / "a", cumsum(x, 0) * 0.2) + place); }},
  };
}
// clang-format on

} // namespace fh::test
