#include "tests/codegen/cases/cases.h"

namespace fh::test {
namespace {

// clang-format off
Body attend(const Attention& options) {
  return [=](Tensor q, Tensor k, Tensor v) { return attention(q, k, v, options); };
}

Body attend_with_mask(Attention options = {}) {
  return [=](Tensor q, Tensor k, Tensor v, Tensor mask) {
    return attention(q, k, v, {options.causal, options.window, mask, options.scale});
  };
}

struct Heads {
  int64_t queries, groups, depth, width;
};

std::vector<Input> qkv(const Dim& T, const Dim& S, Heads heads, DType dtype = f32, const Shape& batch = {}) {
  return {{dtype, joined(batch, {T, heads.queries, heads.depth})}, {dtype, joined(batch, {S, heads.groups, heads.depth})},
          {dtype, joined(batch, {S, heads.groups, heads.width})}};
}

std::vector<Input> operator+(std::vector<Input> inputs, const Input& mask) {
  inputs.push_back(mask);
  return inputs;
}

} // namespace

Cases attention_cases() {
  const Dim B = up_to("B", 3), T = up_to("T", 70), S = up_to("S", 150), past = up_to("past", 200, 0);
  const Options one_query{.calls = each_of("S", {1, 2, 3, 15, 16, 17, 63, 64, 65, 127, 128, 129, 255, 256, 257, 511, 512, 513, 1023, 1025, 1499, 1500})};
  const Dim many = up_to("S", 1500);
  // Of nine keys with two groups of 5, the fourth and the last are hidden.
  const auto hidden = [](int64_t position) { return position / 10 == 3 || position / 10 == 8; };
  const auto with_hidden = [&](const Dim& queries, double value) {
    return std::vector<Input>{{f32, {queries, 4, 5}}, spoiled({f32, {9, 2, 5}}, value, hidden), spoiled({f32, {9, 2, 5}}, value, hidden)};
  };
  const Input hiding = cycling({boolean, {9}}, {1, 1, 1, 0, 1, 1, 1, 1, 0});
  const auto every_third_row = [](int64_t position) { return position / 19 % 3 == 0; };
  return {
    {"attention", qkv(T, S, {2, 2, 16, 16}), attend({})},
    {"attention: odd heads", qkv(T, S, {6, 2, 7, 19}), attend({})},
    {"attention: heads of 1", qkv(T, 5, {3, 3, 1, 1}), attend({})},
    {"attention: batches", qkv(T, 37, {4, 2, 8, 24}, f32, {B, 2}), attend({})},
    {"attention: f64", qkv(T, 37, {4, 2, 9, 5}, f64), attend({})},
    {"attention: no keys", qkv(3, up_to("S", 9, 0), {2, 1, 8, 8}), attend({})},
    {"attention: no queries", qkv(up_to("T", 9, 0), 3, {2, 1, 8, 8}), attend({})},
    {"attention: one query, ragged", qkv(1, many, {7, 1, 10, 37}), attend({}), one_query},
    {"attention: f16 that would overflow", {cycling({f16, {T, 1, 64}}, {40}), cycling({f16, {19, 1, 64}}, {40}), {f16, {19, 1, 64}}}, attend({})},
    // Whole numbers, so that the scores are exact in f32.
    {"attention: large logits", {cycling({f32, {T, 2, 16}}, {90, -70, 11}), cycling({f32, {S, 1, 16}}, {-80, 3, 95, 40, -7, 66, 1}), {f32, {S, 1, 8}}}, attend({})},
    {"attention: all scores very low", {cycling({f32, {T, 1, 4}}, {1000}), cycling({f32, {S, 1, 4}}, {-1000}), {f32, {S, 1, 8}}}, attend({})},
    {"causal: square", qkv(up_to("T", 300), up_to("T", 300), {4, 2, 64, 64}), attend({.causal = true})},
    {"causal: after a past", qkv(T, past + T, {9, 3, 64, 64}), attend({.causal = true})},
    {"causal: wide heads", qkv(T, past + T, {2, 1, 256, 136}), attend({.causal = true})},
    {"causal: sixteen heads to a group", qkv(T, past + T, {16, 1, 10, 10}), attend({.causal = true})},
    {"causal: more queries than keys", qkv(T, up_to("S", 9), {2, 1, 8, 8}), attend({.causal = true})},
    {"causal: one query", qkv(1, many, {9, 3, 64, 64}), attend({.causal = true}), one_query},
    {"causal: one query, long spans", qkv(1, up_to("S", 9000), {2, 1, 4, 4}), attend({.causal = true}), {.calls = each_of("S", {9000, 4096, 4097, 70, 5})}},
    {"causal: one query, seventy heads to a group", qkv(1, S, {70, 1, 4, 4}), attend({.causal = true})},
    {"causal: bf16", qkv(T, past + T, {4, 2, 32, 32}, bf16), attend({.causal = true})},
    {"causal: NaN in the last key", {{f32, {19, 2, 5}}, spoiled({f32, {19, 1, 5}}, not_a_number, [](int64_t i) { return i >= 90; }), {f32, {19, 1, 5}}}, attend({.causal = true})},
    {"causal: NaN in the last value", {{f32, {19, 2, 5}}, {f32, {19, 1, 5}}, spoiled({f32, {19, 1, 5}}, not_a_number, [](int64_t i) { return i >= 90; })}, attend({.causal = true})},
    {"a window of 37", qkv(T, past + T, {4, 2, 10, 10}), attend({.causal = true, .window = 37})},
    {"a window of 1", qkv(T, past + T, {2, 2, 8, 8}), attend({.causal = true, .window = 1})},
    {"a window of 300: one query", qkv(1, many, {4, 2, 16, 16}), attend({.causal = true, .window = 300}), one_query},
    {"a negative scale", qkv(T, T, {2, 1, 8, 8}), attend({.causal = true, .scale = -0.3})},
    {"a scale of 0", qkv(T, T, {2, 1, 8, 8}), attend({.causal = true, .scale = 0})},
    {"masked: by bool", qkv(T, S, {4, 2, 10, 6}) + Input(boolean, {4, T, S}), attend_with_mask()},
    {"masked: by float", qkv(T, S, {4, 2, 10, 6}) + Input(f32, {T, S}), attend_with_mask()},
    {"masked: padding in batches", qkv(T, 37, {2, 1, 8, 8}, f32, {B}) + Input(boolean, {B, 1, 1, 37}), attend_with_mask()},
    {"masked: one query", qkv(1, many, {4, 2, 16, 16}) + spoiled({boolean, {many}}, 0, [](int64_t i) { return i < 600; }), attend_with_mask(), one_query},
    {"masked: whole rows by bool", qkv(T, 19, {2, 1, 8, 8}) + spoiled({boolean, {T, 19}}, 0, every_third_row), attend_with_mask()},
    {"masked: whole rows by float", qkv(T, 19, {2, 1, 8, 8}) + spoiled({f32, {T, 19}}, -infinity, every_third_row), attend_with_mask()},
    {"masked: NaN behind bool", with_hidden(T, not_a_number) + hiding, attend_with_mask()},
    {"masked: infinity behind bool", with_hidden(T, infinity) + hiding, attend_with_mask()},
    {"masked: NaN behind float", with_hidden(T, not_a_number) + cycling({f32, {9}}, {0, 1, 0, -infinity, 0, 2, 0, 0, -infinity}), attend_with_mask()},
    {"masked and windowed", qkv(T, past + T, {4, 2, 10, 6}) + Input(boolean, {T, past + T}), attend_with_mask({.causal = true, .window = 20})},
    {"masked: packed rows, of which whole tiles are hidden", qkv(141, 141, {3, 1, 4, 4}), [](const Net& n, Tensor q, Tensor k, Tensor v) {
       const Tensor places = n.model.range(0, 141), starts = convert(where(places < 5, 0, where(places < 70, 5, 70)), i32);
       return attention(q, k, v, {.causal = true, .mask = places >= unsqueeze(starts, 1)}); }},
    {"a computed mask", qkv(T, T, {2, 2, 8, 8}), [=](const Net& n, Tensor q, Tensor k, Tensor v) {
       const Tensor distance = convert(abs(unsqueeze(n.model.range(0, T), 1) - n.model.range(0, T)), f32);
       return attention(q, k, v, {.mask = distance * reshape(n.model.constants({-0.5, -0.25}), {2, 1, 1})}); }},
    {"modified: capped", qkv(T, past + T, {4, 2, 16, 16}), [](Tensor q, Tensor k, Tensor v) {
       return attention(q, k, v, {.causal = true, .window = 40}, [](Tensor s) { return tanh(s / 0.75) * 0.75; }); }},
    {"modified: by positions and a learnt table", qkv(T, T, {2, 1, 8, 5}, f32, {B}) + Input(f32, {2, 8}), [](Tensor q, Tensor k, Tensor v, Tensor table) {
       return attention(q, k, v, {}, [&](Tensor s) {
         const Tensor distance = positions(s, -2) - positions(s, -1);
         return where(distance < -9, -infinity, s * gather(table, minimum(abs(distance), 7), 1)); }); }},
    {"sinks: under a mask that hides whole rows", qkv(T, 19, {6, 2, 8, 8}) + spoiled({boolean, {T, 19}}, 0, every_third_row), [](const Net& n, Tensor q, Tensor k, Tensor v, Tensor mask) {
       return attention(q, k, v, {.mask = mask, .sinks = n.model.constants({-200.0, 0.5, 3.0, 200.0, -1.0, 1.0})}); }},
    {"sinks: learnt, for one capped query", qkv(1, many, {4, 2, 16, 16}) + between({f32, {4}}, 2, 8), [](Tensor q, Tensor k, Tensor v, Tensor sinks) {
       return attention(q, k, v, {.sinks = sinks}, [](Tensor s) { return tanh(s); }); }, {.calls = each_of("S", {1, 65, 1500})}},
    {"views around attention", {{f32, {3, 2, T, 10}}, {f32, {10, 2, T}}}, [](Tensor x, Tensor y) {
       const Tensor q = swap_axes(at(x, 0, 0), 0, 1), k = swap_axes(at(x, 0, 1), 0, 1), v = swap_axes(y, 0, 2);
       return Tensors{swap_axes(attention(q * 0.5, k, v), 0, 1) + at(x, 0, 2), at(attention(q, v, reverse(k, 0), {.causal = true}), 0, -1)}; }},
    {"slices of causal attention", qkv(T + 3, T + 3, {4, 2, 8, 8}), [=](Tensor q, Tensor k, Tensor v) {
       return Tensors{at(attention(q, k, v, {.causal = true}), 0, 1), slice(attention(q, v, k, {.causal = true, .window = 2}), 0, 2, T + 3), at(attention(-q, k, v), 1, 2)}; }},
  };
}
// clang-format on

} // namespace fh::test
