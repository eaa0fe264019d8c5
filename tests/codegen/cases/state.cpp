#include "tests/codegen/cases/cases.h"

namespace fh::test {
namespace {

// clang-format off
const Dim chunk = up_to("T", 20), past = up_to("past", 39, 0);
constexpr int64_t context = 40;

/// Fills the context in chunks, then starts again over what is left in the cache.
std::vector<Sizes> conversation() {
  std::vector<Sizes> calls;
  for (const auto [before, length] : {std::array{0, 7}, {7, 1}, {8, 20}, {28, 1}, {29, 10}, {39, 1}, {0, 1}, {1, 3}})
    calls.push_back({{"past", before}, {"T", length}});
  return calls;
}

Body cached_attention(DType dtype) {
  return [=](const Net& n, Tensor q, Tensor k, Tensor v) {
    const nn::Cache cache{n.entry, past, context, dtype};
    const Tensor keys = nn::remember(n, "keys", k, cache);
    return attention(q, keys, nn::remember(n, "values", v, cache), {.causal = true});
  };
}

Body decoder(int64_t head_width) {
  return [=](const Net& n, Tensor tokens) {
    const nn::Cache cache{n.entry, past, context};
    const nn::Rotation by = nn::rotation(n.model.range(past, past + chunk), nn::rope_frequencies(n.model, head_width, 10'000));
    const int64_t width = 4 * head_width;
    Tensor x = nn::embedding(n / "table", tokens, 101, width);
    for (int layer = 0; layer < 2; ++layer) {
      const Scope s = n / layer;
      Tensor h = nn::rms_norm(s / "before", x, 1e-6);
      const auto heads = [&](const char* name, int64_t count) { return unflatten(nn::linear(s / name, h, count * head_width), -1, {count, head_width}); };
      const Tensor q = nn::rope(heads("q", 4), by);
      const Tensor k = nn::remember(s, "keys", nn::rope(heads("k", 2), by), cache);
      const Tensor v = nn::remember(s, "values", heads("v", 2), cache);
      x = x + nn::linear(s / "o", flatten(attention(q, k, v, {.causal = true}), -2, -1), width);
      h = nn::rms_norm(s / "after", x, 1e-6);
      const Tensor gate = nn::linear(s / "gate", h, 3 * width);
      x = x + nn::linear(s / "down", silu(gate) * nn::linear(s / "up", h, 3 * width), width);
    }
    return nn::linear(n / "table", nn::rms_norm(n / "norm", at(x, 0, -1), 1e-6), 101);
  };
}

/// A case whose body gets the state "s", and returns its new value and then any outputs.
Case on_state(std::string name, const Shape& shape, std::vector<Input> inputs, std::function<Tensors(Tensor, Tensor)> step,
              std::vector<Sizes> calls = std::vector<Sizes>(4)) {
  const auto body = [shape, step = std::move(step)](const Net& n, Tensor x) {
    const State state = n.state("s", f32, shape);
    const Tensors results = step(state, x);
    n.entry.write(state, results[0]);
    return Tensors(results.begin() + 1, results.end());
  };
  return {std::move(name), std::move(inputs), body, {.calls = std::move(calls)}};
}

} // namespace

Cases state_cases() {
  const Options four_calls{.calls = std::vector<Sizes>(4)};
  const std::vector<Input> square = {{f32, {130, 130}}}, rows = {{f32, {chunk, 19}}};
  Cases cases = {
    on_state("accumulate", {130, 130}, square, [](Tensor s, Tensor x) { return Tensors{s * 0.5 + x}; }),
    on_state("the old value after the new", {130, 130}, square, [](Tensor s, Tensor x) { const Tensor next = s + x; return Tensors{next, matmul(next, s), s, next}; }),
    on_state("state from its own transpose", {130, 130}, square, [](Tensor s, Tensor x) { return Tensors{swap_axes(s, 0, 1) + x}; }),
    on_state("state from its own reverse", {130, 130}, square, [](Tensor s, Tensor x) { return Tensors{reverse(s, 1) + x}; }),
    on_state("state from its own first row", {130, 130}, square, [](Tensor s, Tensor x) { return Tensors{s + at(s, 0, 0) + x}; }),
    on_state("state from its own totals", {130, 130}, square, [](Tensor s, Tensor x) { return Tensors{s - mean(s, 1, keep_axes) + x}; }),
    on_state("state from its own product", {130, 130}, square, [](Tensor s, Tensor x) { return Tensors{matmul(s, x) * 0.05 + s + x}; }),
    on_state("state that becomes an input", {130, 130}, square, [](Tensor s, Tensor x) { return Tensors{x, s}; }),
    on_state("state that stays", {130, 130}, square, [](Tensor s, Tensor x) { return Tensors{s, s + x}; }),
    on_state("a shift register", {30, 19}, rows, [](Tensor s, Tensor x) { return Tensors{slice(concat({s, x}, 0), 0, chunk, chunk + 30), sum(s, 0)}; }, conversation()),
    on_state("an update in place", {context, 19}, rows, [](Tensor s, Tensor x) { return Tensors{update(s, x, 0, past)}; }, conversation()),
    on_state("the old value after an update", {context, 19}, rows,
             [](Tensor s, Tensor x) { const Tensor next = update(s, x, 0, past); return Tensors{next, s - max(next, 0), next}; }, conversation()),
    on_state("an update from the old value", {context, 19}, rows,
             [](Tensor s, Tensor x) { return Tensors{update(s, slice(s, 0, 0, chunk) + x, 0, past)}; }, conversation()),
    on_state("two updates, and one that is dropped", {context, 19}, rows, [](Tensor s, Tensor x) {
       const Tensor first = update(s, x, 0, past);
       return Tensors{update(first, -x, 0, 0), sum(first, 0), sum(update(s, x * 2, 0, 3), 1)}; }, conversation()),
    on_state("a histogram", {7}, {between({i32, {chunk}}, 0, 7)},
             [](Tensor s, Tensor i) { return Tensors{scatter_add(s, i, convert(i, f32) + 1), gather(s, i)}; }, conversation()),
    {"swapping states", {{f32, {130, 130}}}, [](const Net& n, Tensor x) {
       const State a = n.state("a", f32, x.shape()), b = n.state("b", f32, x.shape()), c = n.state("c", f32, x.shape()), d = n.state("d", f32, x.shape());
       n.entry.write(a, b + x), n.entry.write(b, a), n.entry.write(c, d), n.entry.write(d, where(x > 0, c, a));
       return a - b; }, four_calls},
    {"one value for two states", {{f32, {37}}}, [](const Net& n, Tensor x) {
       const State a = n.state("a", f32, {37}), b = n.state("b", f32, {37});
       const Tensor next = a - b * 0.5 + x;
       n.entry.write(a, next), n.entry.write(b, next);
       return next; }, four_calls},
    {"a state through reshapes", {{f32, {7, 10, 19}}}, [](const Net& n, Tensor x) {
       const State a = n.state("a", f32, {19, 70}), b = n.state("b", f32, {10, 10});
       n.entry.write(a, reshape(reshape(a, x.shape()) * 0.5 + x, {19, 70}));
       n.entry.write(b, reshape(swap_axes(reshape(b, {4, 25}), 0, 1), {10, 10}) + slice(at(x, 0, 0), 1, 0, 10));
       return x + 1; }, four_calls},
    {"a counter and a ring", {{bf16, {1, 19}}}, [](const Net& n, Tensor x) {
       const State count = n.state("count", i64, {}), ring = n.state("ring", bf16, {3, 19});
       n.entry.write(count, count + 1), n.entry.write(ring, dynamic_update(ring, x, 0, count % 3));
       return random_uniform(count, {5}); }, {.match = Match::exact, .calls = std::vector<Sizes>(5)}},
    {"a projection into a cache", {{f32, {chunk, 37}}}, [](const Net& n, Tensor x) {
       nn::remember(n, "half", unflatten(nn::linear(n / "a", x, 30), 1, {3, 10}), {n.entry, past, context, f16});
       return nn::remember(n, "full", unflatten(nn::linear(n / "b", x, 128), 1, {2, 64}), {n.entry, past, context}); }, {.calls = conversation()}},
    {"a projection into bytes", {{f32, {chunk, 3}}}, [](const Net& n, Tensor x) {
       const nn::Rotation by = nn::rotation(n.model.range(past, past + chunk), nn::rope_frequencies(n.model, 64, 10'000));
       return nn::remember(n, "keys", nn::rope(unflatten(nn::linear(n, x, 128), 1, {2, 64}), by), {n.entry, past, context, i8}); }, {.calls = conversation()}},
    {"bytes: zero, tiny and huge groups", {cycling({f32, {1, 1, 4}}, {0, 1e-40, 1e-6, 3e38}), {f32, {1, 1, 32}}}, [](Tensor size, Tensor x) {
       return nn::as_cached(unsqueeze(size, -1) * unsqueeze(x * 0.5, -2), i8); }, each_near},
    // The first call leaves NaN in slots 10 to 19, and the others stop short of them. An input may hold none.
    {"NaN in unused cache slots", {{f32, {chunk, 4, 10}}, spoiled({f32, {chunk, 2, 10}}, 0, [](int64_t i) { return i >= 200; })},
     [](const Net& n, Tensor q, Tensor x) { const Tensor k = x * (x / x); return cached_attention(f32)(n, {q, k, k}); },
     {.calls = {{{"past", 0}, {"T", 20}}, {{"past", 0}, {"T", 3}}, {{"past", 3}, {"T", 1}}, {{"past", 4}, {"T", 6}}}}},
    {"decoder: heads of 10", {between({i32, {chunk}}, 0, 101)}, decoder(10), {.calls = conversation()}},
    {"decoder: heads of 64", {between({i32, {chunk}}, 0, 101)}, decoder(64), {.storage = bf16, .calls = conversation()}},
  };
  for (const DType dtype : {f32, bf16, f16, i8}) {
    // A gradient that passes a 16-bit cache has 16 bits, and as an f32 it would be held to more.
    const DType given = is_float(dtype) ? dtype : f32;
    cases.push_back({named("cached attention: ", dtype), {{f32, {chunk, 6, 20}}, {given, {chunk, 2, 20}}, {given, {chunk, 2, 32}}},
                     cached_attention(dtype), {.calls = conversation()}});
  }
  return cases;
}
// clang-format on

} // namespace fh::test
