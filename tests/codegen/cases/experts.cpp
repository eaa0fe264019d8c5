// Contractions whose matrices are picked from a stack, as in a mixture of experts.
#include "tests/codegen/cases/blocks.h"
#include "tests/codegen/cases/cases.h"

namespace fh::test {

// clang-format off
Cases expert_cases() {
  const Dim T = up_to("T", 9), M = up_to("M", 170);
  const Format q4_0 = formats::q4_0(), q6_k = formats::q6_k();
  const auto picked = [](const Format& format, int64_t experts) {
    return [=](Tensor x, Tensor chosen, Tensor rows) {
      return contract(x, gather(unflatten(dequantize(rows, format, x.extent(-1).value()), 0, {experts, rows.extent(0) / experts}), chosen)); };
  };
  const auto frozen = [](int64_t experts, int64_t width) {
    return [=](const Net& n, Tensor x, Tensor chosen) { return nn::expert_linear(n, x, {experts, chosen}, width, {.bias = true}); };
  };
  const auto mixture = [](const Net& n, Tensor x) { return x + nn::mixture(n / "experts", x, nn::route(n / "router", x, {5, 2}), 32); };
  return {
    {"experts: of odd sizes", {{f32, {T, 2, 7}}, between({i32, {T, 2}}, 0, 3)}, frozen(3, 5)},
    {"experts: packed in 16 bits", {{f32, {T, 1, 24}}, between({i32, {T, 3}}, 0, 4)}, frozen(4, 32), {.storage = bf16}},
    {"experts: several blocks for one, and none for others", {{f32, {M, 6}}, cycling({i32, {M}}, {4, 4, 1, 4, 4, 4, 4})}, frozen(6, 32),
     {.calls = each_of("M", {1, 7, 84, 86, 170})}},
    {"experts: transposed, with several rows each", {{f32, {T, 6, 5}}, between({i64, {T}}, 0, 2)},
     [](const Net& n, Tensor x, Tensor chosen) { return matmul(x, gather(n.parameter("stack", {2, 5, 32}, Fill::uniform(-1, 1)), chosen)); }},
    {"experts: one for all rows", {{f32, {T, 8}}, between({i32, {}}, 1, 3), {f32, {3, 32, 8}}},
     [](Tensor x, Tensor chosen, Tensor stack) { return contract(x, gather(stack, chosen)); }},
    {"experts: computed choices are clamped", {{f32, {M, 4}}, {f32, {3, 6, 4}}},
     [](const Net& n, Tensor x, Tensor stack) { return contract(x, gather(stack, (n.model.range(0, x.extent(0)) % 7) - 2)); }},
    {"experts: siblings that choose differently", {{f32, {T, 8}}, between({i32, {T}}, 0, 3), between({i32, {T}}, 0, 3), {f32, {3, 6, 8}}},
     [](Tensor x, Tensor first, Tensor second, Tensor stack) { return contract(x, gather(stack, first)) * contract(x, gather(stack, second)); }},
    {"experts: after a norm, and only the last row's", {{f32, {T, 16}}, between({i32, {T}}, 0, 3), {f32, {3, 6, 16}}},
     [](const Net& n, Tensor x, Tensor chosen, Tensor stack) { const Tensor w = gather(stack, chosen);
       return Tensors{contract(nn::rms_norm(n, x, 1e-6), w), at(contract(x, gather(stack, 2 - chosen)), 0, -1)}; }},
    {"experts: a mixture", {{f32, {up_to("T", 13), 6}}}, mixture},
    {"quantized: experts", {{f32, {T, 2, 64}}, between({i32, {T, 2}}, 0, 3), random_blocks(q4_0, 96, 64)}, picked(q4_0, 3)},
    {"quantized: many rows of experts", {{f32, {M, 256}}, cycling({i32, {M}}, {1, 1, 0, 1, 1}), random_blocks(q6_k, 64, 256)}, picked(q6_k, 2),
     {.calls = each_of("M", {1, 5, 100})}},
    {"quantized: experts with several rows each", {{f32, {2, T, 32}}, between({i32, {2}}, 0, 3), random_blocks(q4_0, 96, 32)}, picked(q4_0, 3)},
    {"blocks of experts that fill no panel", {{f32, {T, 32}}, between({i32, {T}}, 0, 3), random_blocks(q4_0, 15, 32)}, picked(q4_0, 3)},
  };
}
// clang-format on

} // namespace fh::test
