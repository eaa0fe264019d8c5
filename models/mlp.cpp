// A residual multilayer perceptron that classifies the rows of a table, or predicts numbers for them.
//
//   fhc build models/mlp.cpp --data patients.csv --set data.label=diagnosis -o diagnose
//   ./diagnose train --data patients.csv --out diagnose.safetensors
#include <fh/fh.h>

namespace {

using namespace fh;

struct Config {
  Tabular table = {};
  int64_t width = 4;
  int64_t layers = 1;
  int64_t embedding_width = 2;
};

Config read_config(Settings& s) {
  s.tensors().skip({});
  return {.table = read_tabular(s),
          .width = s.size("hidden_size", 64),
          .layers = s.size("num_hidden_layers", 2),
          .embedding_width = s.size("embedding_size", 8)};
}

/// Returns [batch, width]. The embeddings of empty cells and of categories start as zeros, so that one
/// which training never met has no effect.
constexpr Tensor embed(const Scope& s, const TabularRows& rows, const Config& c) {
  const Columns& features = c.table.features;
  Tensors parts;
  if (rows.numbers.is_set()) parts.push_back(rows.numbers);
  for (int64_t i = 0; i < std::ssize(features.categories); ++i)
    parts.push_back(nn::embedding(s / "categories" / i, at(rows.categories, 1, i), features.categories[i],
                                  c.embedding_width, Fill::constant(0), c.table.dtype));
  const Tensor x = nn::linear(s / "input_proj", concat(parts, 1), c.width, {.bias = true});
  if (!rows.empty.is_set()) return x;
  return x + contract(rows.empty,
                      s.parameter("empty.weight", {c.width, features.numbers}, Fill::constant(0), x.dtype()));
}

constexpr void mlp(Model& m, const Config& c) {
  add_tabular(m, c.table, [&](const TabularRows& rows) {
    Tensor x = embed(m.root(), rows, c);
    for (int64_t i = 0; i < c.layers; ++i) {
      const Scope s = m.root() / "layers" / i;
      const Tensor hidden =
          gelu(nn::linear(s / "up", nn::layer_norm(s / "norm", x), 2 * c.width, {.bias = true}));
      x = named(
          s, x + nn::linear(s / "down", nn::dropout(s, hidden, rows.pass.dropout), c.width, {.bias = true}));
    }
    return nn::linear(m.root() / "head", x, c.table.outputs, {.bias = true});
  });
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { mlp(m, read_config(m.settings())); });
}
