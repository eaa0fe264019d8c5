// Entries whose work is easy to count by hand, and one whose names hold markup and control characters.
#include <fh/fh.h>

namespace {

using namespace fh;

void explained(Model& m) {
  const Dim rows = m.dim("rows", {.max = 40});

  const Entry layers = m.entry("layers");
  Tensor x = layers.input("x", f32, {rows, 64});
  for (int layer = 0; layer < 6; ++layer) {
    const Tensor hidden = tanh(nn::linear(m.root() / "up" / layer, x, 256)); // widens
    x = nn::linear(m.root() / "down" / layer, hidden, 64);                   // narrows
  }
  layers.output("y", x);

  const Entry look_up = m.entry("look_up");
  const Tensor table = m.root().parameter("table", {1000, 16}, Fill::normal(1));
  look_up.output("found", gather(table, look_up.input("indices", i32, {rows}), 0));

  const Entry attend = m.entry("attend");
  const Dim past = m.dim("past", {.min = 0, .max = 599});
  const State cache = m.root().state("cache", f32, {600, 1, 8});
  const Tensor queries = attend.input("queries", f32, {rows, 2, 8});
  const Tensor longer = update(cache, attend.input("keys", f32, {rows, 1, 8}), 0, past);
  const Tensor keys = slice(longer, 0, 0, past + rows);
  attend.write(cache, longer);
  attend.output("all", attention(queries, keys, keys, {.causal = true}));
  attend.output("near", attention(queries, keys, keys, {.causal = true, .window = 4}));

  const Entry recur = m.entry("recur");
  const Step last = scan({m.full({8}, 1)}, {recur.input("xs", f32, {rows, 8})},
                         [&](const Tensors& old, const Tensors& now) {
                           return Step{.carry = {tanh(now[0] + nn::linear(m.root() / "turn", old[0], 8))}};
                         });
  recur.output("h", last.carry[0]);

  const Entry rude = m.entry("<img src=x onerror=alert(1)>");
  const Tensor weight = m.root().parameter("</script><b>\"'&amp;\xff\x1b[2J", {4}, Fill::constant(1));
  rude.output("/* page.js */", rude.input("<!--", f32, {4}) * weight); // </script><i>&lt;
}

} // namespace

int main(int argc, char** argv) { return fh::describe(argc, argv, explained); }
