// What a GPU's GEMV can get wrong: how columns are grouped and given to blocks, and how warps split K.
#include "tests/codegen/cases/cases.h"

namespace fh::test {
namespace {

// clang-format off
Body quantized(const char* format, const Body& body) {
  return [=](const Net& n, Tensor x) {
    n.model.settings().set("quantize", format);
    return body(n, {x});
  };
}

/// Heads so wide that they are cut, even where RoPE is followed by groups of 32.
Tensors wide_heads(const Net& n, Tensor x) {
  const auto heads = [&](const char* name, int64_t count) { return unflatten(nn::linear(n / name, x, count * 128, {true}), -1, {count, 128}); };
  const nn::Rotation by = nn::rotation(n.model.range(3, 3 + x.extent(0)), nn::rope_frequencies(n.model, 128, 10'000));
  const auto by_groups = [](Tensor y) {
    const Tensor groups = unflatten(y, -1, {4, 32}), largest = max(abs(groups), -1, keep_axes);
    return Tensors{groups / largest, largest};
  };
  return joined(Tensors{nn::rope(heads("q", 3), by)}, joined(by_groups(nn::rope(heads("k", 2), by)), by_groups(heads("v", 1))));
}

/// Moves within a head that keep its column groups apart, and moves that do not.
Tensors moved_columns(const Net& n, Tensor x) {
  const auto head = [&](const char* name) { return unflatten(nn::linear(n / name, x, 192), -1, {2, 96}); };
  const Tensors thirds = split(head("a"), -1, {32, 32, 32}), uneven = split(head("b"), -1, {40, 56});
  const Tensor pairs = unflatten(head("c"), -1, {2, 24, 2});
  return {concat({thirds[2], thirds[0] * thirds[1]}, -1), thirds[1], concat({uneven[1], uneven[0]}, -1),
          reverse(concat({slice(pairs, 2, 1, 2), slice(pairs, 2, 0, 1)}, 2), -1), reverse(head("d"), -1), concat({head("e"), head("f")}, -1)};
}

Tensor three_alike(const Net& n, Tensor x) { return nn::linear(n / "a", x, 42) * nn::linear(n / "b", x, 42) - nn::linear(n / "c", x, 42, {true}); }

} // namespace

Cases row_cases() {
  return {
    {"few rows: wide heads", {{f32, {3, 136}}}, &wide_heads, {.storage = f16}},
    {"quantized: a row into wide heads", {{f32, {1, 512}}}, quantized("q4_0", &wide_heads)},
    {"few rows: columns that move", {{f32, {2, 136}}}, &moved_columns},
    {"few rows: three alike", {{f32, {up_to("T", 4, 2), 520}}}, &three_alike, {.storage = f16, .calls = each_of("T", {3})}},
    {"quantized: a long norm of few rows", {{f32, {2, 8448}}}, quantized("q4_k", [](const Net& n, Tensor x) {
       return nn::linear(n / "a", nn::rms_norm(n / "norm", x, 1e-6), 20); })},
    {"few rows: too long for shared memory", {{f64, {1, 26'000}}}, [](const Net& n, Tensor x) {
       return nn::linear(n / "a", nn::layer_norm(n / "norm", x), 2); }},
    {"few rows: a norm for each head", {{f32, {1, 6, 64}}}, [](const Net& n, Tensor x) {
       return nn::linear(n / "a", flatten(nn::rms_norm(n / "norm", x, 1e-6), 1, 2), 9); }},
    {"few rows: weights that the launch before makes", {{f32, {3, 64}}, {f32, {64, 64}}}, [](const Net& n, Tensor x, Tensor y) {
       const Tensor w = nn::linear(n, y, 64);
       return Tensors{contract(x, w) + matmul(x, w), w}; }},
  };
}
// clang-format on

} // namespace fh::test
