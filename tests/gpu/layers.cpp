// Entries for the GPU kernels that families.cpp does not reach: those of experts, modified attention scores,
// sorts, convolutions and scans, and the matmuls of rarer operands. gpu_smoke_test.py checks that they run.
//
// With --tf32 the GPU rounds and the CPU does not. So every choice, such as that of an expert, is made from
// an input, and every activation function is smooth.
#include <fh/fh.h>

namespace {

using namespace fh;

void output_gradients(const Entry& entry, const Tensor& y, const Tensors& variables) {
  int64_t number = 0;
  for (const Tensor& gradient : grad(sum(square(y)), variables)) entry.output(text("d", number++), gradient);
}

/// One token takes a GEMV, and more are sorted by expert for a grouped GEMM.
void experts(Model& m) {
  const Dim tokens = m.dim("tokens", {.max = 40});
  const auto routing = [&](const Entry& entry) {
    const TopK best = top_k(entry.input("scores", f32, {tokens, 5}), 2);
    return nn::Routing{5, best.indices, softmax(best.values)};
  };
  for (const char* type : {"f16", "q4_0"}) {
    const Text name = text("experts_", type);
    m.settings().set_stored_type(text(name, ".weight"), type);
    const Entry entry = m.entry(name);
    const Tensor x = unsqueeze(entry.input("x", f32, {tokens, 64}), 1);
    entry.output("y", nn::expert_linear(m.root() / name, x, routing(entry), 96));
  }
  const Entry entry = m.entry("mixture");
  const Scope scope = m.root() / "mixture";
  const Tensor x = entry.input("x", f32, {tokens, 64});
  const Tensor y = nn::mixture(scope, x, routing(entry), 32);
  entry.output("y", y);
  output_gradients(entry, y, {x, (scope / "up_proj").parameter("weight", {5, 32, 64}, fan_in_uniform(64))});
}

/// The scores are capped and get ALiBi's bias, and attention has a mask, a window and sinks.
void modified_scores(Model& m) {
  const auto attend = [&](const char* name, const Dim& queries, const Dim& keys, DType cached,
                          int64_t window) {
    const Entry entry = m.entry(name);
    const DType dtype = widened(cached);
    const Tensor q = convert(entry.input("q", f32, {queries, 4, 32}), dtype);
    const Tensor k = convert(convert(entry.input("k", f32, {keys, 1, 32}), cached), dtype);
    const Tensor v = convert(convert(entry.input("v", f32, {keys, 1, 32}), cached), dtype);
    const Attention options{.causal = true,
                            .window = window,
                            .mask = m.range(0, keys) % 5 != 3,
                            .sinks = m.constants({0.5, -1.0, 2.0, 0.0})};
    const Tensor y = attention(q, k, v, options, [&](const Tensor& scores) {
      return (2 * tanh(scores / 2)) + (0.01 * convert(positions(scores, -1) - positions(scores, -2), dtype));
    });
    entry.output("y", y);
    return std::tuple(entry, y, Tensors{q, k, v});
  };
  const Dim keys = m.dim("keys", {.max = 1024});
  attend("decode_bf16", 1, keys, bf16, 550);
  attend("decode_f32", 1, keys, f32, 550);
  attend("decode_f64", 1, keys, f64, 550);
  attend("prefill_bf16", 70, 70, bf16, 40);
  const auto [entry, y, operands] = attend("scores_gradient", 70, 70, f32, 40);
  output_gradients(entry, y, operands);
}

/// A scatter of over 512 updates and a top-k of over 128 both take the merge sort.
void sorts(Model& m) {
  const Entry entry = m.entry("sorts");
  const Tensor x = entry.input("x", f32, {600, 8});
  const Tensor rows = entry.input("rows", i32, {600});
  entry.output("added", scatter_add(m.full({40, 8}, 1.0), rows, x));
  entry.output("written", scatter(m.full({40, 8}, 1.0), rows, x));
  entry.output("order", argsort(at(x, 1, 0)));
}

void convolutions(Model& m) {
  const Entry entry = m.entry("convolutions");
  const Scope scope = m.root() / "convolutions";
  const Tensor x = entry.input("x", f32, {2, 10, 10, 3});
  Tensor y = tanh(nn::convolution(scope / "strided", x, 16, {.size = 3, .stride = 2, .padding = 1}));
  y = nn::convolution(scope / "depthwise", y, 16, {.size = 3, .padding = 1}, {.bias = true, .groups = 16});
  y = average_pool(nn::transposed_convolution(scope / "up", y, 8, {4, 2, 1}), {2, 2});
  entry.output("y", y);
  entry.output("largest", max_pool(x, {3, 2, 1}));
  output_gradients(entry, y, {x, (scope / "strided").parameter("weight", {16, 3, 3, 3}, fan_in_uniform(27))});
}

/// A step that holds a top-k cannot run in a persistent loop, so each iteration has its own launches.
void launched_scan(Model& m) {
  const Entry entry = m.entry("launched_scan");
  const Tensor xs = entry.input("x", f32, {m.dim("steps", {.min = 2, .max = 8}), 50});
  const Step last = scan({m.full({50}, 0.0)}, {xs}, [](const Tensors& old, const Tensors& now) {
    const Tensor total = old[0] + now[0];
    return Step{.carry = {total}, .outputs = {top_k(total, 3).values}};
  });
  entry.output("y", last.outputs[0]);
  entry.output("short_lines", cumsum(xs, 0));
}

void rarer_matmuls(Model& m) {
  const Dim rows = m.dim("rows", {.max = 64});
  for (const char* type : {"bf16", "iq4_nl"}) {
    m.settings().set_stored_type(text(type, ".weight"), type);
    const Entry entry = m.entry(type);
    entry.output("y", nn::linear(m.root() / type, entry.input("x", f32, {rows, 4096}), 72));
  }
  const Entry transposed = m.entry("transposed");
  m.settings().set_stored_type("transposed.weight", "f16");
  const Tensor weight = (m.root() / "transposed").parameter("weight", {4096, 72}, Fill::normal(0.02));
  transposed.output("y", matmul(transposed.input("x", f32, {19, 4096}), weight));

  // Bytes that are an input are interleaved on the GPU, in each call.
  const Entry grid = m.entry("grid");
  const Tensor blocks = grid.input("blocks", i8, {40, formats::iq2_xxs().bytes});
  grid.output("y", contract(grid.input("x", f32, {rows, 256}), dequantize(blocks, formats::iq2_xxs(), 256)));

  const Entry doubles = m.entry("doubles");
  const Tensor x = convert(doubles.input("x", f32, {rows, 64}), f64);
  doubles.output("y", contract(x, x));
}

void layers(Model& m) {
  experts(m);
  modified_scores(m);
  sorts(m);
  convolutions(m);
  launched_scan(m);
  rarer_matmuls(m);
}

} // namespace

int main(int argc, char** argv) { return fh::describe(argc, argv, layers); }
