// Ops that are compiled another way once they are large. Mostly the bounds are large, and the calls small.
#include "tests/codegen/cases/cases.h"

namespace fh::test {

// clang-format off
Cases large_cases() {
  const Dim N = up_to("N", 300'000, 0), S = up_to("S", 10'000, 2), V = up_to("V", 1000) + 299, T = up_to("T", 3);
  const Options some{.calls = each_of("N", {0, 33, 1301})};
  const auto ranked = [](int64_t k) { return [=](Tensor x) { return top_k(x, k).indices; }; };
  const auto added = [](Tensor x, Tensor indices, Tensor updates) { return scatter_add(x, indices, updates); };
  const auto product = [](Tensor a, Tensor b) { return contract(a, b); };
  return {
    {"large: sums along one axis and two", {between({f32, {3, N, 5}}, -1, 2)},
     [](Tensor x) { return Tensors{sum(x, 1), sum(x, {1, 2}), sum(x, {0, 1}), cumsum(x, 1)}; }, some},
    {"large: a batch of deep products", {{f32, {2, 5, N}}, {f32, {2, 3, N}}}, product, some},
    {"large: a deep product of one row", {{f32, {2, 1, N}}, {f32, {2, 3, N}}}, product, some},
    {"large: a deep weight", {{f32, {T, 33'001}}}, [](const Net& n, Tensor x) { return nn::linear(n, x, 2); }, {.calls = each_of("T", {1, 2})}},
    {"large: attention", {{f32, {S, 2, 8}}, {f32, {S, 1, 8}}, {f32, {S, 1, 8}}},
     [](Tensor q, Tensor k, Tensor v) { return attention(q, k, v, {.causal = true}); }, {.calls = each_of("S", {131})}},
    {"large: many updates to few rows", {{f32, {5, 19}}, between({i32, {N}}, 0, 5), {f32, {N, 19}}}, added, some},
    {"large: scatters in batches", {{f32, {2, 3, 700, 2}}, between({i64, {2, T, 200}}, 0, 700), {f32, {2, 3, T, 200, 2}}},
     [](Tensor x, Tensor i, Tensor u) { return Tensors{scatter(x, i, u, 2, 1), scatter_add(x * 2, i, -u, 2, 1)}; }},
    {"large: scatters of integers and halves", {{i32, {9}}, between({i32, {600}}, 0, 9), between({i32, {600}}, -99, 99)},
     [](Tensor x, Tensor i, Tensor u) { return Tensors{scatter_add(x, i, u), scatter_add(convert(x, f16), i, convert(u, f16))}; }},
    {"large: top k", {spoiled({f32, {2, V}}, not_a_number, [](int64_t i) { return i % 97 == 5; })}, ranked(300)},
    {"large: top k of ties", {between({i8, {1100}}, 0, 4)}, ranked(129)},
    {"large: top k of all", {{f64, {3, 257}}}, ranked(257)},
    {"large: a scan whose state is tiled along two axes", {{f32, {8, 96, 192}}, {f32, {T, 8, 96, 1}}, {f32, {T, 192}}, {f32, {8, 1, 1}}},
     [](Tensor state, Tensor keys, Tensor values, Tensor rate) {
       const Step last = scan({state}, {keys, values}, [&](const Tensors& old, const Tensors& now) {
         const Tensor error = now[1] - mean(old[0] * now[0], 1);
         const Tensor next = (old[0] * sigmoid(rate)) + (now[0] * unsqueeze(error, 1));
         return Step{{next}, {swap_axes(mean(next, 1), 0, 1)}}; });
       return Tensors{last.carry[0], last.outputs[0]}; }, {.calls = each_of("T", {3})}},
    {"large: many parts", {{f32, {T, 3}}}, [](Tensor x) {
       Tensors parts;
       for (int i = 0; i < 65; ++i) parts.push_back(i % 16 == 0 ? x * i : x);
       return Tensors{concat(parts, 0), stack(parts, 2) + 1}; }},
  };
}
// clang-format on

} // namespace fh::test
