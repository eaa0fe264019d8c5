#include "tests/codegen/cases/cases.h"

namespace fh::test {

namespace {

/// The same indices, but by an op that the checks of a call do not follow. So the kernels have to clamp them.
Tensor unchecked(const Tensor& indices) { return maximum(indices, indices); }

} // namespace

// clang-format off
Cases indexing_cases() {
  const Dim B = up_to("B", 4), T = up_to("T", 40), N = up_to("N", 9, 0);
  const auto below = [](int64_t limit, const Shape& shape, DType dtype = i32) { return between({dtype, shape}, 0, static_cast<double>(limit)); };
  const std::vector<Sizes> starts(12, {{"T", 5}});
  return {
    {"gather: rows", {{f32, {23, 37}}, below(23, {B, T})}, [](Tensor x, Tensor i) { return gather(x, i); }, exactly},
    {"gather: i64", {{f32, {23, 64}}, below(23, {T}, i64)}, [](Tensor x, Tensor i) { return gather(x, i); }, exactly},
    {"gather: nothing", {{f32, {23, 3}}, below(23, {N})}, [](Tensor x, Tensor i) { return gather(x, i); }, exactly},
    {"gather: one element", {{f32, {23}}, below(23, {})}, [](Tensor x, Tensor i) { return gather(x, i); }, exactly},
    {"gather along inner axes", {{f32, {B, 11, 13}}, below(11, {T, 2})},
     [](Tensor x, Tensor i) { return Tensors{gather(x, i, 1), gather(x, i, 2) * 2}; }, exactly},
    {"gather in batches", {{f32, {B, 11, 13}}, below(11, {B, T}), below(13, {B, 11})},
     [](Tensor x, Tensor i, Tensor j) { return Tensors{gather(x, i, 1, 1), gather(x, i, 2, 1), gather(x, j, 2, 2)}; }, exactly},
    {"gather clamps computed indices", {{f32, {T, 5}}, edges(i32), edges(i64)},
     [](Tensor x, Tensor i, Tensor j) { return Tensors{gather(x, unchecked(i) - 1), gather(x, unchecked(j) - 1), gather(x, unchecked(i), 1), gather(x, unchecked(j), 1)}; }, exactly},
    {"gather of computed values", {{f32, {7, 9}}, {f32, {7, 4}}, below(13, {T})}, [](Tensor a, Tensor b, Tensor i) {
       const Tensor x = concat({a * 2, b}, 1);
       return Tensors{gather(x, i, 1), gather(swap_axes(x, 0, 1), gather(i, unchecked(i) * 3)), at(gather(x, i, 1), 1, -1)}; }, exactly},
    {"scatter: repeated rows", {{f32, {7, 37}}, below(7, {T}), {f32, {T, 37}}},
     [](Tensor x, Tensor i, Tensor u) { return Tensors{scatter(x, i, u), scatter_add(x, i, u)}; }},
    {"scatter: many tasks", {{f32, {5, 700}}, below(5, {300}, i64), {f32, {300, 700}}},
     [](Tensor x, Tensor i, Tensor u) { return Tensors{scatter(x, i, u), scatter_add(x, i, u)}; }},
    {"scatter: elements", {{i32, {7}}, below(7, {B, T}), {i32, {B, T}}},
     [](Tensor x, Tensor i, Tensor u) { return Tensors{scatter(x, i, u), scatter_add(x, i, u)}; }},
    {"scatter: nothing", {{f32, {7, 3}}, below(7, {N}), {f32, {N, 3}}},
     [](Tensor x, Tensor i, Tensor u) { return Tensors{scatter(x, i, u), scatter_add(x, i, u)}; }},
    {"scatter: bf16", {{bf16, {3, 19}}, below(3, {T}), {bf16, {T, 19}}},
     [](Tensor x, Tensor i, Tensor u) { return Tensors{scatter(x, i, u), scatter_add(x, i, u)}; }, exactly},
    {"scatter in batches", {{f32, {B, 3, 11}}, below(11, {B, T}), {f32, {B, 3, T}}},
     [](Tensor x, Tensor i, Tensor u) { return Tensors{scatter(x, i, u, 2, 1), scatter_add(x * 2, i, -u, 2, 1) + x}; }},
    {"scatter clamps computed indices", {{f32, {5, 3}}, edges(i64)},
     [](Tensor x, Tensor i) { return scatter_add(x, unchecked(i) - 1, gather(x, unchecked(i) + 1)); }},
    {"scatter from its own target", {{f32, {9, 19}}, below(9, {9})},
     [](Tensor x, Tensor i) { const Tensor y = x * 2; return scatter(y, i, y); }, exactly},
    {"dynamic slice and update", {{f32, {12, 19}}, between({i32, {}}, -4, 16), {f32, {up_to("T", 12), 19}}},
     [](Tensor x, Tensor start, Tensor patch) { return Tensors{dynamic_slice(x, 0, start, patch.extent(0)), dynamic_slice(x, 1, start, 9), dynamic_update(x, patch, 0, start)}; },
     {.match = Match::exact, .calls = starts}},
  };
}
// clang-format on

} // namespace fh::test
