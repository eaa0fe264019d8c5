// An error names the op and the types that it got, and points at the model's own line.
#include "tests/support/catch.h"

#include <fh/fh.h>

namespace fh::test {
namespace {

struct Fixture {
  /// `build` must stand on the line of this call.
  void refuses(const std::function<void()>& build, const std::vector<std::string>& mentions,
               Site call = Site::current()) {
    CAPTURE(call.line());
    Graph& graph = m.declarations().graph;
    detail::Diagnostic found;
    try {
      build();
    } catch (const ModelError& error) {
      found = detail::diagnose(graph, error);
    }
    graph.caller = graph.helper = {};
    for (const std::string& mention : mentions) CHECK_THAT(found.message, contains(mention));
    const Site reported = found.site.value_or(Site());
    CHECK(std::string(reported.file_name()) == call.file_name());
    CHECK(reported.line() == call.line());
  }

  Model m;
  Scope root = m.root();
  Entry entry = m.entry("main");
  Dim T = m.dim("T", {.max = 9});
  Tensor x = entry.input("x", f32, {T, 4});
  Tensor y = entry.input("y", f32, {3, 5});
  Tensor i = entry.input("i", i32, {T, 4});
  Tensor q = entry.input("q", f32, {T, 3, 4});
  Tensor k = entry.input("k", f32, {T, 2, 4});
};

// clang-format off
TEST_CASE_METHOD(Fixture, "errors of quantized formats") {
  const Tensor bytes = entry.input("bytes", i8, {3, 18});
  const auto changed = [](const auto& change) { Format format = formats::q4_0(); change(format); return format; };
  refuses([&] { dequantize(bytes, formats::q4_0(), 172); }, {"rows of 172", "q4_0"});
  refuses([&] { dequantize(bytes, formats::q8_0(), 32); }, {"i8[N, 34]", "i8[3, 18]"});
  refuses([&] { m.add_format(changed([](Format& f) { f.scale.at = 1; })); }, {"uses bit 16 twice", "codes"});
  refuses([&] { m.add_format(changed([](Format& f) { f.bytes = 17; })); }, {"codes", "outside the block"});
  refuses([&] { m.add_format(changed([](Format& f) { f.values = 48; })); }, {"a multiple of 32"});
  refuses([&] { m.add_format(changed([](Format& f) { f.codes.table = {1, 2}; })); }, {"table"});
  refuses([&] { m.add_format(changed([](Format& f) { f.values = 1056; })); }, {"up to 1024"});
  refuses([&] { m.add_format(changed([](Format& f) { f.group = 8; })); }, {"groups of 16 values"});
  refuses([&] { m.add_format(changed([](Format& f) { f.codes.parts[0].width = 9; })); }, {"from 1 to 8 bits"});
  m.settings().set("quantize", "q4");
  refuses([&] { nn::linear(root, x, 4); }, {"no format 'q4'", "q4_0"});
}

TEST_CASE_METHOD(Fixture, "errors of element-wise ops") {
  refuses([&] { x + y; }, {"add", "f32[T, 4]", "f32[3, 5]"});
  refuses([&] { x * i; }, {"mul", "f32[T, 4]", "i32[T, 4]", "convert"});
  refuses([&] { where(x, x, x); }, {"select", "bool", "f32[T, 4]"});
  refuses([&] { exp(i); }, {"exp", "i32[T, 4]"});
  refuses([&] { x & x; }, {"and", "f32[T, 4]"});
  refuses([&] { i * 0.5; }, {"mul: ", "floating-point", "i32"});
  refuses([&] { 128 + convert(i, i8); }, {"128", "i8"});
  refuses([&] { clamp(x, y, 1); }, {"max", "f32[T, 4]", "f32[3, 5]"});
}

TEST_CASE_METHOD(Fixture, "errors of scans and gradients") {
  const auto same = [](const Tensors& carry, const Tensors&) { return Step{carry}; };
  refuses([&] { scan({y}, {x, y}, same); }, {"scan", "f32[T, 4]", "f32[3, 5]", "length"});
  refuses([&] { scan({y}, {x}, [](const Tensors&, const Tensors& row) { return Step{row}; }); }, {"scan", "f32[3, 5]", "f32[4]"});
  refuses([&] { scan({y}, {x}, [](const Tensors&, const Tensors& row) { return Step{{}, row}; }); }, {"scan", "carries 1"});
  Tensor leaked;
  scan({y}, {x}, [&](const Tensors& carry, const Tensors& row) { leaked = row[0]; return Step{carry}; });
  refuses([&] { leaked + 1; }, {"inside a scan", "outside"});
  refuses([&] { grad(x, x); }, {"grad", "one number", "f32[T, 4]"});
  refuses([&] { grad(sum(x), i); }, {"grad", "i32[T, 4]"});
  refuses([&] { custom_gradient(x, {y}, [](Tensor g) { return Tensors{g}; }); }, {"custom_gradient", "f32[3, 5]", "f32[T, 4]"});
}

TEST_CASE_METHOD(Fixture, "errors of views") {
  refuses([&] { reshape(x, {T, 5}); }, {"reshape", "f32[T, 4]", "[T, 5]"});
  refuses([&] { unflatten(x, 1, {3, 2}); }, {"reshape", "f32[T, 4]", "[T, 3, 2]"});
  refuses([&] { broadcast(x, {T, 8}); }, {"broadcast", "f32[T, 4]", "[T, 8]"});
  refuses([&] { transpose(x, {0, 0}); }, {"transpose", "[0, 0]", "f32[T, 4]"});
  refuses([&] { swap_axes(x, 0, 2); }, {"swap_axes: f32[T, 4] has no axis 2"});
  refuses([&] { squeeze(x, 0); }, {"squeeze", "f32[T, 4]"});
  refuses([&] { slice(x, 1, 2, 5); }, {"slice", "from 2 to 5", "f32[T, 4]"});
  refuses([&] { at(x, 0, 9); }, {"slice", "from 9 to 10", "f32[T, 4]"});
  refuses([&] { split(x, 1, {1, 2}); }, {"split", "[1, 2]", "f32[T, 4]"});
  refuses([&] { windows(x, 1, 3, 1, 2); }, {"window", "span of 5", "f32[T, 4]"});
  refuses([&] { concat({x, y}, 0); }, {"concat", "f32[T, 4]", "f32[3, 5]"});
  refuses([&] { stack({x, i}, 0); }, {"concat", "f32[1, T, 4]", "i32[1, T, 4]"});
}

TEST_CASE_METHOD(Fixture, "errors of indexing and reductions") {
  refuses([&] { update(x, y, 0, 0); }, {"update", "f32[T, 4]", "f32[3, 5]"});
  refuses([&] { update(y, y, 0, 1); }, {"update", "f32[3, 5]", "position 1"});
  refuses([&] { gather(y, x); }, {"gather", "f32[T, 4]"});
  refuses([&] { gather(y, i, 1, 1); }, {"gather", "f32[3, 5]", "i32[T, 4]"});
  refuses([&] { scatter_add(y, i, x); }, {"scatter", "f32[T, 4, 5]", "f32[T, 4]"});
  refuses([&] { dynamic_slice(y, 0, i, 2); }, {"start", "i32[T, 4]"});
  refuses([&] { sum(x, {1, -1}); }, {"reduce", "[1, 1]"});
  refuses([&] { softmax(x, 2); }, {"softmax: f32[T, 4] has no axis 2"});
  refuses([&] { top_k(x, 5); }, {"top_k", "5", "f32[T, 4]"});
  refuses([&] { random_normal(i, {2}); }, {"key", "i32[T, 4]"});
}

TEST_CASE_METHOD(Fixture, "errors of contractions") {
  refuses([&] { matmul(x, y); }, {"matmul", "f32[T, 4]", "f32[3, 5]"});
  refuses([&] { contract(x, y); }, {"contract", "f32[T, 4]", "f32[3, 5]"});
  refuses([&] { contract(i, i); }, {"contract", "i32[T, 4]"});
  refuses([&] { einsum("ij,kj->ik", x, y); }, {"einsum", "f32[T, 4]", "f32[3, 5]", "differ in j"});
  refuses([&] { einsum("ij,kj", x, x); }, {"einsum", "ij,kj"});
  refuses([&] { einsum("ii,kj->k", x, x); }, {"einsum", "distinct"});
  refuses([&] { einsum("ij,kj->z", x, x); }, {"einsum", "no operand has z"});
  refuses([&] { attention(q, k, k); }, {"attention", "f32[T, 3, 4]", "f32[T, 2, 4]"});
  refuses([&] { attention(q, q, k); }, {"attention", "f32[T, 3, 4]", "f32[T, 2, 4]"});
  refuses([&] { attention(q, q, q, {.window = 2}); }, {"attention", "window"});
  refuses([&] { attention(q, q, q, {.mask = y}); }, {"attention: ", "f32[3, 5]", "[3, T, T]"});
}

TEST_CASE_METHOD(Fixture, "errors within layers point at the layer's caller") {
  nn::linear(root / "a", x, 7);
  const nn::Rotation by = nn::rotation(m.range(0, T), nn::rope_frequencies(m, 6, 100));
  refuses([&] { nn::linear(root / "a", y, 7); }, {"'a.weight'", "f32[7, 5]", "f32[7, 4]"});
  refuses([&] { nn::linear(root / "b", swap_axes(x, 0, 1), 7); }, {"linear: ", "T is not known"});
  refuses([&] { nn::layer_norm(root / "c", swap_axes(x, 0, 1)); }, {"'c.weight'", "f32[T]"});
  refuses([&] { nn::rms_norm(root / "e", x, -0.5); }, {"rms_norm: the epsilon must be 0 or more", "but is -0.5"});
  refuses([&] { max_pool(m.full({1, 2, 2, 2, 2, 1}, 0), {2}); }, {"max_pool: ", "one to three axes"});
  refuses([&] { nn::embedding(root / "d", x, 5, 2); }, {"gather", "f32[T, 4]"});
  refuses([&] { nn::rope(q, by); }, {"f32[T, 3, 4]"});
  refuses([&] { nn::rope_frequencies(m, 5, 100); }, {"rope", "even"});
  refuses([&] { nn::remember(root, "keys", x, {entry, 0, 16}); }, {"remember", "f32[T, 4]"});
  refuses([&] { silu(i); }, {"sigmoid", "i32[T, 4]"});
  refuses([&] { gelu(i); }, {"i32"});
}

TEST_CASE_METHOD(Fixture, "errors of declarations") {
  const State state = root.state("s", f32, {3, 5});
  entry.write(state, y);
  entry.output("out", x);
  refuses([&] { entry.write(state, x); }, {"'s'", "f32[3, 5]", "f32[T, 4]"});
  refuses([&] { entry.write(state, y); }, {"'s'", "twice"});
  refuses([&] { entry.output("out", y); }, {"'out'", "twice"});
  refuses([&] { entry.input("x", f32, {}); }, {"'x'", "twice"});
  refuses([&] { m.entry("main"); }, {"'main'", "twice"});
  refuses([&] { m.dim("T", {.max = 10}); }, {"'T'", "twice"});
  refuses([&] { m.dim("2x", {.max = 10}); }, {"'2x'"});
  refuses([&] { m.dim("n", {.min = 3, .max = 2}); }, {"'n'", "from 3 to 2"});
  refuses([&] { root.parameter("s", {3, 5}, {}); }, {"'s'", "both"});
  refuses([&] { m.full({1 << 24, 1 << 24}, 0); }, {"256 TiB"});
  refuses([&] { m.full({1, 1, 1, 1, 1, 1, 1, 1, 1}, 0); }, {"more than 8 axes"});
  refuses([&] { m.full({int64_t{1} << 31}, 0); }, {"over the limit of 2147483647"});
  refuses([&] { m.constants(std::vector<double>((1 << 20) + 1)); }, {"constants: ", "from 1 to 1048576 numbers"});
}

TEST_CASE_METHOD(Fixture, "errors of sizes") {
  const Dim S = m.dim("S", {.max = 9});
  refuses([&] { (T + S) / 2; }, {"div: ", "S + T", "m.dim"});
  refuses([&] { m.dim("n", {.max = int64_t{1} << 31}); }, {"'n'", "over the limit of 2147483647"});
  refuses([&] { m.scalar(T * (int64_t{1} << 62), i64); }, {"scalar: a size overflows 64 bits"});
  refuses([&] { m.scalar(T * (1 << 30)); }, {"scalar: ", "may not fit in i32", "i64"});
  refuses([&] { m.range(INT32_MAX, T + INT32_MAX); }, {"range: ", "may not fit in i32"});
  refuses([&] { root.parameter("p", {T}, {}); }, {"parameter: 'p'", "must be fixed"});
  refuses([&] { T % 0; }, {"rem: ", "by 0"});
  refuses([&] { ceil_div(3 * T, 2); }, {"ceil_div: ", "3*T by 2"});
  refuses([&] { max(T, S); }, {"max: ", "T and S", "maximum(m.scalar"});
  refuses([&] { T.value(); }, {"T is not known"});
  refuses([&] { x.extent(2); }, {"f32[T, 4] has no axis 2"});
  refuses([&] { slice(flatten(x), 0, 0, 4 * T, 3); }, {"slice: ", "4*T by 3"});
  refuses([&] { reshape(x, {-1, -1}); }, {"reshape: ", "more than one -1"});
  refuses([&] { reshape(x, {-1, 8}); }, {"reshape: ", "[-1, 8]", "f32[T, 4]"});
  refuses([&] { reshape(x, {-1, 0}); }, {"reshape: ", "must not be 0"});
  Shape sums(7, 1);
  for (int axis = 0; axis < 7; ++axis)
    for (const char* name : {"a", "b"}) sums[axis] += m.dim(text(name, axis), {.max = 2});
  refuses([&] { m.full(sums, 0); }, {"full: a size has over 1024 terms"});
}

TEST_CASE_METHOD(Fixture, "errors of composed ops") {
  const Tensor by_head = swap_axes(q, 0, 1);
  Tensor total = x;
  refuses([&] { total += y; }, {"add: ", "f32[T, 4]", "f32[3, 5]"});
  refuses([&] { attention(by_head, by_head, by_head); }, {"attention: ", "f32[3, T, 4]", "PyTorch's", "swap_axes"});
  refuses([&] { einsum("...j,...j->...", q, k); }, {"einsum: ", "differ in ..."});
  refuses([&] { einsum("...i...,kj->k", q, x); }, {"einsum: ", "at most one"});
  refuses([&] { einsum("...ijk,ij->k", x, x); }, {"einsum: ", "does not name the axes of f32[T, 4]"});
  refuses([&] { argsort(sum(x)); }, {"argsort: ", "f32[] has no axis -1"});
  refuses([&] { solve_triangular(y, y, {}); }, {"solve_triangular: ", "f32[3, 5]", "N, N"});
  refuses([&] { solve_triangular(m.full({4, 4}, 1), i, {.left = false}); }, {"solve_triangular: ", "i32[T, 4]"});
  refuses([&] { entry.write(x, x); }, {"write: ", "only state and parameters"});
  refuses([&] { entry.write(root.parameter("w", {2}, {}), y); }, {"write: ", "'w'", "f32[2]", "f32[3, 5]"});
}

TEST_CASE_METHOD(Fixture, "errors that arise before an op has found its graph") {
  const Tensor unset;
  refuses([&] { softmax(unset); }, {"softmax: ", "before it is given a value"});
  refuses([&] { unset + 1; }, {"add: ", "has a value"});
  refuses([&] { unset.rank(); }, {"before it is given a value"});
  refuses([&] { stack({}, 0); }, {"stack: ", "at least one"});
  refuses([&] { scan({}, {}, [](const Tensors&, const Tensors&) { return Step{}; }); }, {"scan: ", "a sequence"});
  refuses([&] { kaiming_normal(0); }, {"kaiming_normal: ", "got 0"});
  refuses([&] { m.settings().tensors().rename("*.a", "b"); }, {"rename: ", "'*.a'"});
}

TEST_CASE_METHOD(Fixture, "errors within the helpers of training point at the helper's caller") {
  const auto wrong = [](const Window& window) { return Forecast{window.past}; };
  const auto untrainable = [&](const Pass& pass) { return nn::linear(root, pass.entry.input("x", f32, {pass.batch, 2}), 1); };
  refuses([&] { add_training(m, {}, untrainable); }, {"add_training: grad: ", "f32[batch, 1]"});
  refuses([&] { add_forecasting(m, {}, wrong); }, {"add_forecasting: ", "[batch, 2, 1]", "f32[batch, 4, 1]"});
}

TEST_CASE_METHOD(Fixture, "errors of a whole model") {
  entry.output("out", x);
  SECTION("an entry without outputs") {
    refuses([&] { m.entry("idle"), to_mlir(m); }, {"'idle' has no output"});
  }
  SECTION("an input of another entry") {
    refuses([&] { m.entry("other").output("out", entry.input("z", f32, {})), to_mlir(m); }, {"'other'", "\"z\""});
  }
  SECTION("a tensor of another model") {
    Fixture other;
    refuses([&] { concat({x, other.x}, 0); }, {"concat", "different models"});
    refuses([&] { m.entry("other").output("out", other.x); }, {"different model"});
  }
  SECTION("a tensor without a value") { refuses([&] { matmul(x, Tensor()); }, {"before it is given a value"}); }
}
// clang-format on

} // namespace
} // namespace fh::test
