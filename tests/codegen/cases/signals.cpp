// Convolution, pooling, resizing and the norms of signals.
#include "tests/codegen/cases/cases.h"

namespace fh::test {

// clang-format off
Cases signal_cases() {
  const Dim B = up_to("B", 3, 2), T = up_to("T", 23, 7);
  using nn::convolution, nn::transposed_convolution;
  return {
    {"convolve along time", {{f32, {2, T, 4}}}, [](const Net& n, Tensor x) {
       return Tensors{convolution(n / "a", x, 6, {3, 2, 1}, {.bias = true, .groups = 2}),
                      convolution(n / "b", x, 3, {.size = 3, .stride = 3, .dilation = 2, .padding_after = 4})}; }},
    {"convolve with borders", {{f32, {1, 5, 6, 2}}}, [](const Net& n, Tensor x) {
       Tensors results;
       for (const Border border : {Border::reflect, Border::replicate, Border::circular})
         results.push_back(convolution(n / "a", x, 3, {.size = {2, 3}, .padding = {1, 2}, .dilation = {2, 1}, .border = border}));
       return results; }},
    {"convolve a volume", {{f32, {1, 4, 3, 5, 2}}}, [](const Net& n, Tensor x) {
       return convolution(n / "a", x, 4, {{2, 1, 3}, {1, 2, 2}, {1, 0, 1}}, {.groups = 2}); }},
    // The padding is tested as the matmul's result is read, and the sums are the next matmul's prologue.
    {"convolve each channel", {{f32, {B, 5, 4, 3}}}, [](const Net& n, Tensor x) {
       const Tensor wide = convolution(n / "a", x, 100, {1});
       return convolution(n / "c", silu(convolution(n / "b", wide, 100, {3, 2, 1}, {.groups = 100})), 5, {1}); }, {.storage = f16}},
    {"convolve planes, then long runs in place", {{f32, {B, 3, 5, 32}}}, [](const Net& n, Tensor x) {
       const Tensor pixels = convolution(n / "a", transpose(x, {0, 2, 3, 1}), 16, {3, 2, 1});
       return convolution(n / "b", pixels, 48, {{2, 3}, 1, 0, {1, 2}}); }},
    {"convolve transposed", {{f32, {1, 3, 4, 4}}}, [](const Net& n, Tensor x) {
       return Tensors{transposed_convolution(n / "a", x, 3, {4, 2, 1}, {.bias = true}),
                      transposed_convolution(n / "b", x, 6, {{3, 2}, {2, 3}, {1, 0}, {1, 2}}, {.groups = 2, .output_padding = {1, 2}})}; }},
    {"pool", {{f32, {B, 8, 7, 3}}}, [](Tensor x) {
       return Tensors{max_pool(x, {3, 2}, {.rounds_up = true}), max_pool(x, {{2, 3}, {2, 1}, {0, 1}, {1, 2}}),
                      average_pool(x, {3, 2, 1}, {.rounds_up = true}), average_pool(x, {{2, 3}, 3, 1}, {.counts_padding = false})}; }},
    {"resize", {{f32, {1, 7, 4, 2}}}, [](Tensor x) {
       using enum Interpolation;
       Tensors results;
       for (const Resizing& how : {Resizing{nearest}, {linear}, {cubic, true}, {cubic, false, true}, {area}})
         results.push_back(resize(x, {3, 9}, how));
       return results; }},
    {"norms of signals", {{f32, {B, 5, 6}}}, [](const Net& n, Tensor x) {
       return Tensors{nn::batch_norm(n / "batch", x), nn::group_norm(n / "group", x, 2), nn::instance_norm(n / "instance", x)}; }},
  };
}
// clang-format on

} // namespace fh::test
