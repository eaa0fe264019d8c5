// A recurrent model with names and gradient rules of its own, inside a scan and outside, for
// debugging_test.py.
#include <fh/fh.h>

namespace {

using namespace fh;

Tensor cube(Tensor x) {
  return custom_gradient(x * x * x, {x}, [&](const Tensor& dy) { return Tensors{3 * x * x * dy}; });
}

Tensor squash(Tensor x, double slope) {
  const Tensor y = tanh(x);
  return custom_gradient(y, {x}, [&](const Tensor& dy) { return Tensors{slope * (1 - (y * y)) * dy}; });
}

void recurrent(Model& m) {
  const double slope = m.settings().real("slope", 1);
  const bool has_names = m.settings().flag("names", true);
  const auto name = [&](const Text& text, const Operand& x) {
    return has_names ? named(text, x) : Tensor(x);
  };
  const Scope s = m.root();
  const Entry train = m.entry("train");
  const Tensor x = train.input("x", f32, {m.dim("steps", {.max = 16}), 4});
  const Step last =
      scan({m.full({4}, 0)}, {nn::linear(s / "in", x, 4)}, [&](const Tensors& old, const Tensors& now) {
        const Tensor hidden = name("hidden", squash(now[0] + nn::linear(s / "again", old[0], 4), slope));
        return Step{{hidden}, {hidden}};
      });
  const Tensor all = name("all", last.outputs[0] * 1);
  const Tensor y = cube(nn::linear(s / "in", all, 4));
  const Tensor loss = mse(y, stop_gradient(y * 0.5) + x) + sum(name("last", last.carry[0]));
  train.output("loss", loss);
  train.apply(SGD{}, grad(loss, m.parameters()));
}

} // namespace

int main(int argc, char** argv) { return describe(argc, argv, recurrent); }
