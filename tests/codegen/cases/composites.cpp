// Ops that the DSL composes from primitives. tests/models/composites_test.py holds them to outside results.
#include "tests/codegen/cases/cases.h"

namespace fh::test {

// clang-format off
Cases composite_cases() {
  const Dim B = up_to("B", 3), T = up_to("T", 11), N = up_to("N", 9, 0);
  const auto sorts = [](int64_t axis) { return [=](Tensor x) {
    const SortResult up = sort(x, axis), down = sort(x, axis, SortOrder::descending);
    return Tensors{up.values, up.indices, down.values, down.indices}; }; };
  // A heavy diagonal keeps the systems well conditioned.
  const auto solves = [](TriangularSolve options) { return [=](Tensor a, Tensor b) {
    return solve_triangular(where(positions(a, -1) == positions(a, -2), 2 + abs(a), a * 0.25), b, options); }; };
  return {
    {"sort: the first axis", {{f32, {19, B}}}, sorts(0)},
    {"sort: a run-time length", {{f32, {2, N}}}, sorts(1)},
    {"sort: no elements", {{i32, {2, 0}}}, sorts(1)},
    {"sort: long rows of ties", {between({i32, {2, up_to("V", 700)}}, -9, 9)}, sorts(1)},
    {"sort: the lowest bytes", {cycling({i8, {T}}, {-128, 127, -128, 0})}, sorts(0)},
    {"sort: booleans and i64", {{boolean, {T}}, cycling({i64, {T}}, {INT64_MIN, INT64_MAX, 0})}, [](Tensor a, Tensor b) { return Tensors{sort(a).values, argsort(b)}; }},
    {"solve_triangular: lower, in a batch", {{f32, {T, T}}, {f32, {B, T, 5}}}, solves({})},
    {"solve_triangular: upper, on the right", {{f32, {2, 7, 7}}, {f32, {3, 7}}}, solves({.upper = true, .left = false, .unitriangular = true})},
    {"solve_triangular: of its gradient", {{f32, {4, 4}}, {f32, {4, 2}}},
     [=](Tensor a, Tensor b) { return grad(sum(square(solves({})(a, b))), Tensors{a, b}); }},
    {"einsum: an ellipsis that broadcasts", {{f32, {B, 1, T, 4}}, {f32, {3, 4, 5}}},
     [](Tensor a, Tensor b) { return Tensors{einsum("...ij,...jk->...ik", a, b), einsum("...ij,...jk->ki", a, b)}; }},
    {"sizes: min, max and remainder", {{f32, {T, 6}}}, [=](Tensor x) {
       return Tensors{slice(x, 0, T - min(T, 4), T), pad(x, 0, 0, max(T, 5) - T), sum(slice(x, 0, 0, T % 4), 0), reshape(x, {-1, 2})}; }},
  };
}
// clang-format on

} // namespace fh::test
