// Faults that the random graphs of tests/random found.
#include "tests/codegen/cases/blocks.h"
#include "tests/codegen/cases/cases.h"

namespace fh::test {

// clang-format off
Cases found_cases() {
  const Dim B = up_to("B", 3, 2), quarter = ceil_div(up_to("T", 4, 2), 4);
  return {
    {"found: gradients through an axis that is always empty", {{f32, {3, 0, 5}}, {f32, {3, 5}}}, [](Tensor nothing, Tensor x) {
       const Tensor spread = nothing * unsqueeze(x, 1);
       return Tensors{x + sum(slice(spread, 1, 0, 0, 2), 1), x * sum(cumsum(spread, 1), 1)}; }},
    {"found: an extent that is always 0, though not spelled so", {{f32, {B, quarter}}, {f32, {B, quarter - 1}}},
     [](Tensor x, Tensor patch) { return update(x, patch, 1, 0); }},
    {"found: an empty tensor where a buffer has died", {{f32, {2, 0, 64}}, random_blocks(formats::q4_0(), 64, 64), random_blocks(formats::q8_0(), 9, 64)},
     [](Tensor x, Tensor first, Tensor second) {
       const Tensor h = contract(x, dequantize(first, formats::q4_0(), 64));
       return contract(cumsum(cumsum(cumsum(h, 0), 2), 0), dequantize(second, formats::q8_0(), 64)); }},
    {"found: integers clamped from zero, which is one instruction on Hopper", {{i32, {37}}, {i32, {37}}},
     [](Tensor a, Tensor b) { return Tensors{maximum(maximum(a, b), 0), maximum(minimum(a, b), 0)}; }},
    {"found: a convolution in Winograd's form within a scan", {{f32, {2, 1, 6, 6, 64}}}, [](const Net& n, Tensor frames) {
       return scan({}, {frames}, [&](const Tensors&, const Tensors& now) { return Step{{}, {nn::conv2d(n, now[0], 64, {3, 1, 1})}}; }).outputs; }},
    {"found: one number past whole vectors is stored narrow", {{f32, {17}}, {i64, {17}}, {i64, {25}}}, [](Tensor x, Tensor n, Tensor m) {
       return Tensors{convert(x, bf16), convert(n, i8), convert(n, i32), convert(convert(m, f32), i8), convert(m, i32), x > 0}; }},
  };
}
// clang-format on

} // namespace fh::test
