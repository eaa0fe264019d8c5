#include "tests/codegen/cases/cases.h"

namespace fh::test {

// clang-format off
Cases view_cases() {
  const Dim B = up_to("B", 4), T = up_to("T", 40), N = up_to("N", 9, 0);
  Cases cases = {
    {"transpose", {{f32, {B, T, 5, 3}}},
     [](Tensor x) { return Tensors{transpose(x, {2, 0, 3, 1}), swap_axes(x, 0, 1), swap_axes(x, -1, -2)}; }, exactly},
    {"transpose: squares, their edges and several tasks", {{f32, {T, 83, 301}}},
     [](Tensor x) { return Tensors{swap_axes(x, 1, 2), flatten(transpose(x, {2, 0, 1}), 0, 1)}; }, exactly},
    {"transpose: whole vectors", {{f32, {2, 64, 16, 32}}},
     [](Tensor x) { return Tensors{transpose(x, {2, 0, 3, 1}), swap_axes(x, 0, 1), swap_axes(x, -1, -2)}; }, exactly},
    {"reshape", {{f32, {B, T, 6}}}, [=](Tensor x) {
       return Tensors{flatten(x), reshape(x, {T, 2, B, 3}), reshape(swap_axes(x, 1, 2), {3 * T, 2 * B}), swap_axes(reshape(x, {6, B * T}), 0, 1)}; }, exactly},
    {"heads split and joined", {{f32, {T, 30}}},
     [](Tensor x) { return flatten(swap_axes(unflatten(x, 1, {3, 10}), 1, 2), 1, 2) + x; }, exactly},
    {"broadcast", {{f32, {T, 1}}},
     [=](Tensor x) { return Tensors{broadcast(x, {3, T, 17}), flatten(broadcast(x, {T, 3})), squeeze(unsqueeze(x, 0), 2)}; }, exactly},
    {"slice", {{f32, {T, 37}}}, [=](Tensor x) {
       return Tensors{slice(x, 1, 3, 36), slice(x, 1, 1, -1, 3), slice(x, 0, 1, T), slice(x, 0, 0, T, 2), at(x, 0, -1), at(x, 1, 20), slice(x, 1, 5, 5)}; }, exactly},
    {"reverse", {{f32, {T, 37}}},
     [](Tensor x) { return Tensors{reverse(x, 0), reverse(x, 1), reverse(flatten(x), 0), slice(reverse(x, 1), 1, 2, 35, 2)}; }, exactly},
    {"split", {{f32, {T, 37}}}, [](Tensor x) { return split(x, 1, {16, 1, 0, 20}); }, exactly},
    {"windows", {{f32, {T + 6, 19}}},
     [](Tensor x) { return Tensors{windows(x, 0, 4), windows(x, 0, 3, 2, 3), windows(x, 1, 5, 3), windows(windows(x, 0, 2), 1, 3, 2)}; }, exactly},
    {"concat", {{f32, {T, 5}}, {f32, {T, 19}}, {f32, {N, 5}}},
     [](Tensor a, Tensor b, Tensor c) { return Tensors{concat({a, b, a}, 1), concat({c, a, c}, 0), stack({a, -a}, -1), stack({b, b * 2}, 0)}; }, exactly},
    {"concat along run-time rows", {{f32, {3, T}}, {f32, {3, N}}},
     [](Tensor a, Tensor b) { return Tensors{concat({a, b}, 1), reverse(concat({b, a, b}, 1), 1) * 2}; }, exactly},
    {"slices of a concat", {{f32, {T, 16}}, {f32, {T, 21}}}, [](Tensor a, Tensor b) {
       const Tensor x = concat({a, b}, 1);
       return Tensors{slice(x, 1, 0, 16), slice(x, 1, 10, 30), slice(x, 1, 16, 37), slice(x, 1, 1, 37, 4), at(x, 0, -1), swap_axes(x, 0, 1), flatten(x)}; }, exactly},
    {"pad", {{f32, {T, 7}}},
     [=](Tensor x) { return Tensors{pad(x, 1, 2, 9), pad(x, 0, 3, 0, -infinity), pad(pad(x, 0, 1, 1), 1, 1, 1, 5), pad(x, 0, 0, ceil_div(T, 8) * 8 - T)}; }, exactly},
    {"chunks", {{f32, {T}}},
     [=](Tensor x) { return swap_axes(reshape(pad(x, 0, 0, ceil_div(T, 4) * 4 - T), {ceil_div(T, 4), 4}), 0, 1); }, exactly},
    {"update", {{f32, {50, 19}}, {f32, {T, 19}}, {f32, {50, N}}},
     [=](Tensor x, Tensor rows, Tensor columns) { return Tensors{update(x, rows, 0, N), update(x * 2, columns, 1, 3), update(update(x, rows, 0, 0), -rows, 0, 7) + x}; }, exactly},
    {"an update from its own target", {{f32, {T + 3, 19}}},
     [=](Tensor x) { const Tensor y = x * 2; return update(y, slice(y, 0, 0, T), 0, 3); }, exactly},
    {"the last row of a chain", {{f32, {T, 9}}, {f32, {9}}},
     [](Tensor x, Tensor y) { return Tensors{at(x * y - mean(x, 1, keep_axes), 0, -1), at(cumsum(x, 0), 0, -1), at(x - max(x, 0), 0, -1)}; }},
    {"an output that is an input, or is given twice", {{f32, {T, 3}}, {i64, {2}}},
     [](Tensor x, Tensor) { const Tensor y = x + 1; return Tensors{x, y, y, x, flatten(y), y * 2}; }, exactly},
  };
  for (const DType dtype : {f64, bf16, f16, i8, i32, i64, boolean})
    cases.push_back({named("every move: ", dtype), {{dtype, {T, 19}}, between({i32, {5}}, 0, 19)},
                     [](Tensor x, Tensor i) { return Tensors{swap_axes(x, 0, 1), pad(reverse(x, 1), 1, 1, 2, 1), gather(x, i, 1), scatter(x, i, slice(x, 1, 0, 10, 2), 1)}; }, exactly});
  return cases;
}
// clang-format on

} // namespace fh::test
