// An entry for each family of GPU kernels, small enough to be compared with the CPU in a moment.
//
// The cost model picks a matmul's method by the bounds of its sizes, so the bounds and the depths here are
// what bring each method about. gpu_smoke_test.py checks that they still do.
#include <fh/fh.h>

namespace {

using namespace fh;

void matmuls(Model& m) {
  const auto product = [&](const char* name, const char* type, const Dim& rows, int64_t depth) {
    m.settings().set_stored_type(text(name, ".weight"), type);
    const Entry entry = m.entry(name);
    entry.output("y", nn::linear(m.root() / name, entry.input("x", f32, {rows, depth}), 72));
  };
  const Dim rows = m.dim("rows", {.min = 2, .max = 64});
  product("gemv_f16", "f16", 1, 1024);
  product("gemv_q4_0", "q4_0", 1, 1024);
  product("gemm_f32", "f32", rows, 64);
  product("shallow_f16", "f16", rows, 64);
  product("shallow_q4_0", "q4_0", rows, 64);
  product("deep_f16", "f16", rows, 4096);
  product("deep_q4_k", "q4_k", rows, 4096);
}

void attentions(Model& m) {
  const auto attend = [&](const char* name, const Dim& queries, const Dim& keys, DType cached) {
    const Entry entry = m.entry(name);
    const Tensor q = entry.input("q", f32, {queries, 4, 32});
    const Tensor k = convert(convert(entry.input("k", f32, {keys, 1, 32}), cached), f32);
    const Tensor v = convert(convert(entry.input("v", f32, {keys, 1, 32}), cached), f32);
    const Tensor y = attention(q, k, v, {.causal = true});
    entry.output("y", y);
    // This loop shares the launch, and may have more threads than attention, whose barriers they then skip.
    if (queries != 1) entry.output("beside", tanh(q));
    return std::tuple(entry, y, Tensors{q, k, v});
  };
  attend("decode_attention", 1, m.dim("keys", {.max = 1024}), f16);
  attend("prefill_attention", 70, 70, f16);
  const auto [entry, y, operands] = attend("attention_gradient", 70, 70, f32);
  const Tensors gradients = grad(sum(square(y)), operands);
  for (int64_t i = 0; i < 3; ++i) entry.output(text("d", i), gradients[i]);
}

void lines(Model& m) {
  const Entry entry = m.entry("lines");
  const Tensor x = entry.input("x", f32, {6, 1000});
  entry.output("softmax", softmax(x));
  entry.output("columns", sum(x, 0));
  entry.output("cumsum", cumsum(x, -1));
  const Tensor best = top_k(x, 3).indices;
  entry.output("top_k", best);
  entry.output("long_top_k", top_k(flatten(x, 0, 1), 20).indices);
  entry.output("scatter", scatter_add(x, best, gather(x, best, -1, 1), -1, 1));
}

/// A backward pass has small kernels that fuse vertically, and its recurrence is a persistent loop.
void training(Model& m) {
  const Entry entry = m.entry("backward");
  const Scope scope = m.root() / "backward";
  const Tensor x = entry.input("x", f32, {m.dim("batch", {.min = 2, .max = 32}), 64, 8});
  const Tensor hidden = nn::linear(scope / "b", tanh(nn::linear(scope / "a", x, 16)), 8);
  entry.output("dx", grad(sum(square(nn::gru(scope / "gru", hidden, 8).output)), x));
}

void families(Model& m) {
  matmuls(m);
  attentions(m);
  lines(m);
  training(m);
}

} // namespace

int main(int argc, char** argv) { return fh::describe(argc, argv, families); }
