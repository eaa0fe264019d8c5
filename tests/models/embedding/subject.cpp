// A model for the tests of libraries: two layers, some state, and names that C cannot take as they are.
#include <fh/fh.h>

using namespace fh;

namespace {

void subject(Model& m) {
  const int64_t width = m.settings().size("width", 96);
  const double step = m.settings().real("step", 0.1);
  const Dim batch = m.dim("batch", {.max = 64});
  const auto network = [&](Tensor x) {
    // On the first x86-64 these are calls, which must not need libm.
    const Tensor wide = convert(x, f64);
    x = x + step * (floor(x) - round(x)) + 0.01 * convert(floor(wide * 1.5) - round(wide * 1.5), f32);
    const Tensor hidden = tanh(nn::linear(m.root() / "first", x, width, {.bias = true}));
    return nn::linear(m.root() / "second", hidden, 8);
  };

  const Entry predict = m.entry("predict");
  predict.output("y", network(predict.input("x", f32, {batch, 8})));

  const Entry add = m.entry("add");
  const State total = m.root().state("total", f32, {8});
  const Tensor next = total + add.input("x", f32, {8});
  add.output("total", next);
  add.write(total, next);

  if (m.settings().flag("training", false)) {
    const Entry train = m.entry("train");
    const Tensor x = train.input("x", f32, {batch, 8});
    const Tensor loss = mse(network(x), train.input("y", f32, {batch, 8}));
    (m.root() / "first").freeze();
    train.output("loss", loss);
    train.apply(SGD{.rate = 0.1}, grad(loss, m.parameters()));
  }

  // Each gives 1000 * n + 100 * its first input + 10 * its second + its third.
  int number = 0;
  for (const char* name : {"a-b", "a.b", "int", "state_reset", "*/ #error \\", "größe", "9", "Context"}) {
    const Entry entry = m.entry(name);
    const Tensor first = entry.input("context", i32, {});
    const Tensor second = entry.input("*/ ?\?/", i32, {});
    const Tensor third = entry.input("NULL", i32, {m.dim("class", {.max = 3})});
    entry.output("errno", 1000 * ++number + 100 * first + 10 * second + third);
  }
}

} // namespace

int main(int argc, char** argv) { return describe(argc, argv, subject); }
