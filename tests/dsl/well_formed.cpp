// Compiled, never run. Together these models call every function of the DSL in a constant expression, and
// each says what types it must get. <iomanip> comes first because its std::quoted could be picked up by ADL.
#include <iomanip>

#include <fh/fh.h>

namespace {

using namespace fh;

/// A model of one entry, whose input x is f32[T, 4] and whose outputs are what `gives` is shown.
struct Check {
  constexpr explicit Check(Model& model)
      : m(model), entry(m.entry("main")), T(m.dim("T", {.max = 9})), x(entry.input("x", f32, {T, 4})) {}

  constexpr void gives(DType dtype, const Shape& shape, const List<Tensor>& results) {
    for (const Tensor& result : results) {
      require(result.type() == Type{dtype, shape}, "the type is ", result.type());
      entry.output(text(outputs++), result);
    }
  }

  Model& m;
  Entry entry;
  Dim T;
  Tensor x;
  int outputs = 0;
};

template <typename Define>
constexpr bool holds(Define define) {
  return well_formed([&](Model& model) {
    Check check(model);
    define(check, check.x, check.T);
  });
}

static_assert(holds([](Check& c, Tensor x, const Dim& T) {
  c.gives(f32, {T, 4},
          {-x, abs(x), floor(x), round(x), sqrt(x), exp(x), expm1(x), log(x), log1p(x), tanh(x), sigmoid(x),
           erf(x), sin(x), cos(x), square(x), rsqrt(x), full_like(x, infinity)});
}));

static_assert(holds([](Check& c, Tensor x, const Dim& T) {
  c.gives(f32, {T, 4},
          {x + 1, 1 - x, x * x, x / 0.5, pow(x, 2), maximum(x, 0), minimum(0, x), clamp(x, -1, 1),
           where(x > 0, x, 0), where(x < 0, 1, 0)});
  c.gives(boolean, {T, 4}, {x == 0, x != x, x <= 0, x >= 0, !x, is_nan(x)});
}));

static_assert(holds([](Check& c, Tensor x, const Dim& T) {
  const Tensor i = convert(x, i32);
  c.gives(i32, {T, 4}, {i % 3, i & 1, i | i, i ^ 5, ~i, shift_left(i, 1), shift_right(i, 1)});
  c.gives(i32, {T, 1}, {positions(x, 0)});
  c.gives(i32, {T}, {c.m.range(2, T + 2)});
  c.gives(f64, {}, {c.m.scalar(T, f64)});
  c.gives(f16, {2}, {c.m.full({2}, 1, f16), c.m.constants({1, 0.5}, f16)});
}));

static_assert(holds([](Check& c, Tensor x, const Dim& T) {
  c.gives(f32, {4, T}, {transpose(x, {1, 0}), swap_axes(x, 0, -1), reshape(x, {4, T})});
  c.gives(f32, {4 * T}, {flatten(x)});
  c.gives(f32, {T, 2, 2}, {unflatten(x, 1, {2, 2}), windows(x, 1, 2, 2), stack(split(x, 1, {2, 2}), 1)});
  c.gives(f32, {3, T, 4}, {broadcast(x, {3, T, 4})});
  c.gives(f32, {T, 4}, {squeeze(unsqueeze(x, -1), 2), reverse(x, 0)});
  c.gives(f32, {ceil_div(T, 2), 4}, {slice(x, 0, 0, T, 2)});
  c.gives(f32, {4}, {at(x, 0, -1)});
  c.gives(f32, {2 * T, 4}, {concat({x, x}, 0), pad(x, 0, 1, T - 1)});
}));

static_assert(holds([](Check& c, Tensor x, const Dim& T) {
  const Tensor indices = c.entry.input("indices", i32, {3});
  const Tensor start = c.entry.input("start", i64, {});
  const Tensor rows = gather(x, indices);
  c.gives(f32, {3, 4}, {rows, dynamic_slice(x, 0, start, 3)});
  c.gives(f32, {T, 4},
          {scatter(x, indices, rows), scatter_add(x, indices, rows), update(x, rows, 0, 1),
           dynamic_update(x, rows, 0, start)});
}));

static_assert(holds([](Check& c, Tensor x, const Dim& T) {
  c.gives(f32, {}, {sum(x), mean(convert(x, bf16), {0, 1})});
  c.gives(f32, {T, 1}, {max(x, 1, keep_axes), min(x, -1, keep_axes), top_k(x, 1).values});
  c.gives(i32, {T}, {argmax(x), sum(x > 0, 1)});
  c.gives(f32, {T, 4}, {cumsum(x, 0), softmax(x), log_softmax(x)});
}));

static_assert(holds([](Check& c, Tensor x, const Dim& T) {
  const Tensor row = at(x, 0, 0);
  const Tensor heads = unflatten(x, 1, {2, 2});
  c.gives(f32, {T, T}, {contract(x, x), matmul(x, swap_axes(x, 0, 1)), einsum("td,sd->st", x, x)});
  c.gives(f32, {T}, {matmul(x, row)});
  c.gives(f32, {T, 2}, {matmul(slice(row, 0, 0, 2), heads)});
  c.gives(f32, {T, 2, 2},
          {attention(heads, heads, heads, {.causal = true, .window = 2, .scale = 1}),
           attention(heads, heads, heads, {.mask = contract(x, x) > 0})});
}));

static_assert(holds([](Check& c, Tensor x, const Dim& T) {
  Tensor y = x;
  Tensor i = convert(x, i32);
  c.gives(f32, {T, 4}, {y += x, y -= 1, y *= 0.5, y /= x});
  c.gives(i32, {T, 4}, {i %= 3, i &= 1, i |= i, i ^= 5});
  c.gives(f32, {2 * T, 2}, {reshape(x, {-1, 2})});
  c.gives(f32, {T, 2, 2}, {unflatten(x, 1, {2, -1})});
}));

static_assert(holds([](Check& c, Tensor x, const Dim& T) {
  c.gives(f32, {min(4, T), 4}, {slice(x, 0, max(T - 4, 0), T)});
  c.gives(f32, {T % 2, 4}, {slice(x, 0, T / 2 * 2, T)});
}));

static_assert(holds([](Check& c, Tensor x, const Dim& T) {
  c.gives(f32, {T}, {einsum("...d,...d->...", x, slice(x, 0, 0, 1))});
  c.gives(f32, {T, 4}, {sort(x).values});
  c.gives(i32, {T, 4}, {argsort(x, 0, SortOrder::descending)});
}));

static_assert(holds([](Check& c, Tensor x, const Dim& T) {
  c.gives(f32, {T, 4}, {solve_triangular(contract(x, x), x, {.upper = true})});
}));

static_assert(holds([](Check& c, Tensor x, const Dim& T) {
  c.m.store_parameters_as(bf16);
  c.gives(f32, {T, 4}, {nn::batch_norm(c.m.root() / "norm", x, {.writer = c.entry})});
  require(c.m.parameters().size() == 2, "the running statistics are frozen");
}));

static_assert(well_formed([](Model& m) {
  add_text_training(m, {{.optimizer = SGD{}}, {2, 2}}, [&](const Tensor& tokens, const Pass& pass) {
    pass.entry.output("kind", m.scalar(static_cast<int64_t>(pass.kind)));
    return nn::embedding(m.root(), tokens, 2, 2);
  });
}));

static_assert(holds([](Check& c, Tensor, const Dim& T) {
  const Tensor key = derive_key(c.entry.input("key", i64, {}), 1);
  c.gives(i64, {T}, {random_bits(key, {T})});
  c.gives(f32, {2}, {random_uniform(key, {2}), random_normal(key, {2})});
}));

static_assert(holds([](Check& c, Tensor x, const Dim& T) {
  c.gives(f32, {T, 4}, {relu(x), silu(x), gelu(x), gelu_tanh(x), softplus(x), elu(x)});
}));

static_assert(holds([](Check& c, Tensor x, const Dim& T) {
  c.m.store_parameters_as(bf16);
  const Scope s = c.m.root() / "layers" / 0;
  c.gives(f32, {T, 4}, {nn::rms_norm(s / "a", x, 1e-6), nn::layer_norm(s / "b", x)});
  c.gives(f32, {T, 7}, {nn::linear(s / "c", x, 7, {.bias = true}), nn::embedding(s / "d", argmax(x), 4, 7)});
}));

static_assert(holds([](Check& c, Tensor x, const Dim& T) {
  const Dim past = c.m.dim("past", {.min = 0, .max = 15});
  const nn::Rotation by = nn::rotation(c.m.range(past, past + T), nn::rope_frequencies(c.m, 2, 100));
  const Tensor keys = nn::rope(unflatten(x, 1, {2, 2}), by);
  c.gives(f32, {past + T, 2, 2}, {nn::remember(c.m.root(), "keys", keys, {c.entry, past, 16, f16})});
  const State count = c.m.root().state("count", i64, {});
  c.m.entry("tick").write(count, count + 1);
}));

static_assert(holds([](Check& c, Tensor, const Dim&) {
  Settings& s = c.m.settings();
  s.set("dtype", "bfloat16");
  s.set_stored_type("w", "f16");
  require(c.m.root().in_checkpoint("w") && s.flag("on", true) && s.string("name", "x") == "x", "defaults");
  const DType dtype = s.float_type("dtype", f32);
  const Shape shape = {s.size("rows", 2), s.integer("columns", 3)};
  c.gives(bf16, {2, 3}, {c.m.root().parameter("w", shape, Fill::normal(s.real("deviation", 1)), dtype)});
}));

} // namespace
