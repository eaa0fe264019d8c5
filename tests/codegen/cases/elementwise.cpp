#include "tests/codegen/cases/cases.h"

namespace fh::test {
namespace {

/// Stacking keeps a case to one kernel, and so its compilation short.
Tensor all_of(const Tensors& results) { return stack(results, 0); }

// clang-format off
Tensors float_arithmetic(Tensor a, Tensor b) {
  a = unsqueeze(a, 1);
  return {a + b, a - b, a * b, a / b, -b, abs(b), floor(b), round(b), sqrt(b), where(a < b, a, b),
          a == b, a != b, a < b, a <= b, a > b, a >= b, is_nan(b)};
}

Tensors float_functions(Tensor a, Tensor b) {
  return {exp(b), expm1(b), log(b), log1p(b), tanh(b), sigmoid(b), erf(b), sin(b), cos(b),
          pow(unsqueeze(a, 1), b), maximum(unsqueeze(a, 1), b), minimum(unsqueeze(a, 1), b)};
}

Tensors integer_arithmetic(Tensor a, Tensor b) {
  a = unsqueeze(a, 1);
  return {a + b, a - b, a * b, a / b, a % b, -b, abs(b), maximum(a, b), minimum(a, b), a & b, a | b, a ^ b, ~b,
          shift_left(a, b), shift_right(a, b), a == b, a != b, a < b, a <= b};
}

Tensors conversions(Tensor x) {
  Tensors results;
  for (const DType to : {f64, f32, bf16, f16, i8, i32, i64, boolean}) results.push_back(convert(x, to));
  return results;
}

} // namespace

Cases elementwise_cases() {
  const Dim B = up_to("B", 5), T = up_to("T", 70);
  Cases cases = {
    {"logic", {{boolean, {T, 19}}, {boolean, {19}}},
     [](Tensor a, Tensor b) { return all_of({a & b, a | b, a ^ b, !a, ~a, a == b, a != b, where(a, b, !b)}); }},
    {"broadcasting", {{f32, {B, 1, 7}}, {f32, {T, 1}}, {f32, {}}}, [](Tensor a, Tensor b, Tensor c) { return a * b + c; }},
    {"broadcasting: whole vectors", {{f32, {4, 1, 64}}, {f32, {32, 1}}, {f32, {64}}}, [](Tensor a, Tensor b, Tensor c) { return a * b + c; }},
    {"broadcasting: run-time rows", {{f32, {3, T}}, {f32, {3, 1}}, {f32, {T}}}, [](Tensor a, Tensor b, Tensor c) { return a * b + c; }},
    {"broadcasting: many tasks", {{f32, {up_to("T", 300), 1031}}, {f32, {1031}}, {f32, {}}}, [](Tensor a, Tensor b, Tensor c) { return a * b + c; }},
    {"broadcasting: one long row", {{f32, {up_to("N", 200'000)}}, {f32, {1}}, {f32, {}}}, [](Tensor a, Tensor b, Tensor c) { return a * b + c; }},
    {"broadcasting: rank 8", {{f32, {2, 1, 3, 1, 2, 1, 3, 2}}, {f32, {2, 1, 3, 1, 2, 1, 1}}, {f32, {2}}}, [](Tensor a, Tensor b, Tensor c) { return a * b + c; }},
    {"broadcasting: scalars", {{f32, {}}, {f32, {}}, {f32, {}}}, [](Tensor a, Tensor b, Tensor c) { return a * b + c; }},
    {"broadcasting: empty", {{f32, {up_to("N", 9, 0), 3}}, {f32, {0, 1, 1}}, {f32, {}}},
     [](Tensor a, Tensor b, Tensor c) { return Tensors{a * b + c, a + c}; }},
    {"identities that do not hold", {edges(f32)},
     [](Tensor x) { return all_of({x + 0, x - 0, 0 - x, x * 0, x * 1, x / 1, x - x, x / x, -(-x), x / 3, convert(convert(x, bf16), f32)}); }, exactly},
    {"division by constants", {edges(i32)},
     [](Tensor x) { return all_of({x / 7, x % 7, x / -1, x % -1, x / 0, x % 0, x / 8, x % 8, shift_left(x, 32), shift_right(x, 31)}); }},
    {"16-bit results are rounded at each step", {{bf16, {T, 9}}, {f16, {T, 9}}},
     [](Tensor a, Tensor b) { return Tensors{(a * a + 0.1) * a - a, (b * b + 0.1) * b - b}; }, exactly},
    {"mixed widths", {{i8, {T, 21}}, {f64, {21}}, {boolean, {T, 1}}, {f16, {T, 21}}},
     [](Tensor q, Tensor s, Tensor keep, Tensor h) { return where(keep, convert(q, f64) * s, convert(h, f64)); }},
    {"the branch not taken", {{f32, {T}}}, [](Tensor x) { return where(x > 0, sqrt(x), x); }, exactly},
    {"clamp keeps NaN", {spoiled(between({f32, {37}}, -3, 9), not_a_number, [](int64_t i) { return i % 5 == 0; })},
     [](Tensor x) { return clamp(x, 0, 6); }, exactly},
    {"clamp and friends", {between({f32, {T}}, 0.01, 4)},
     [](Tensor x) { return all_of({clamp(x, 1, 2), rsqrt(x), square(x), where(x > 1, 1.0, 0.0), full_like(x, 2.5), pow(x, 2), pow(2, x)}); }, each_near},
    {"a costly value with many readers", {{f32, {T, 5}}, {f32, {11}}},
     [](Tensor x, Tensor y) { const Tensor e = exp(x); return Tensors{unsqueeze(e, -1) * y, e + 1, swap_axes(e, 0, 1)}; }},
    {"a long chain of diamonds", {{f32, {T}}},
     [](Tensor x) { for (int i = 0; i < 40; ++i) x = (x + reverse(x, 0)) * 0.25 + x * 0.5; return x; }},
    {"ranges and sizes", {{f32, {B, T}}}, [=](const Net& n, Tensor x) {
       return Tensors{n.model.range(B, B + T), n.model.scalar(B * T - 1), n.model.scalar(ceil_div(T, 4), f32), positions(x, 0) * 100 + positions(x, 1),
                      n.model.full({B, 3}, 7, i8), n.model.constants({1.5, -2, 0.1})}; }, exactly},
    {"tables of constants", {between({i32, {T}}, 0, 300), {f32, {T, 300}}}, [](const Net& n, Tensor at, Tensor x) {
       std::vector<double> reals;
       std::vector<int> integers;
       for (int i = 0; i < 300; ++i) reals.push_back(1.0 / (i - 100.5)), integers.push_back(i * 7 % 200 - 100);
       return Tensors{x * n.model.constants(reals), gather(n.model.constants(reals, bf16), at), gather(n.model.constants(integers, i8), at),
                      n.model.constants(reals, f64), n.model.constants({1, 0, 1}, boolean), n.model.constants({int64_t{1} << 40}, i64)}; }, exactly},
    {"random", {{i64, {}}, {f32, {T}}}, [=](Tensor key, Tensor) {
       return Tensors{random_bits(key, {T, 3}), random_uniform(derive_key(key, 5), {T, 3}), random_normal(key, {3, T})}; }},
  };
  for (const DType dtype : {f64, f32, bf16, f16}) {
    cases.push_back({named("float arithmetic: ", dtype), {edges(dtype), edges(dtype)}, float_arithmetic, exactly});
    cases.push_back({named("float functions: ", dtype), {edges(dtype), edges(dtype)}, float_functions, each_near});
  }
  for (const DType dtype : {i8, i32, i64})
    cases.push_back({named("integer arithmetic: ", dtype), {edges(dtype), edges(dtype)}, integer_arithmetic});
  for (const DType dtype : {f64, f32, bf16, f16, i8, i32, i64, boolean})
    cases.push_back({named("convert: ", dtype), {edges(dtype)}, conversions, exactly});
  return cases;
}
// clang-format on

} // namespace fh::test
