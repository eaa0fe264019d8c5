// A model for folding_test.py, in which much depends only on frozen weights.
#include <fh/fh.h>

using namespace fh;

int main(int argc, char** argv) {
  return describe(argc, argv, [](Model& m) {
    const auto weight = [&](const Text& name, const Shape& shape) {
      return m.root().parameter(name, shape, Fill::uniform(-1, 1));
    };
    const Entry predict = m.entry("predict");
    Tensor x = predict.input("x", f32, {m.dim("batch", {.max = 64}), 8});
    x = x * (m.settings().real("offset", 1) + weight("gain", {8}));
    if (m.settings().flag("joins", true)) {
      const Tensor top = weight("top", {16, 8});
      const Tensor bias = weight("bias", {40});
      x = tanh(contract(x, concat({top, weight("bottom", {24, 8})}, 0)) + bias);
    }
    predict.output("y", nn::linear(m.root() / "head", x, 8));
  });
}
