// A model for steps_test.py: labels that are ignored, running statistics, and parameters that no loss
// reaches.
#include <fh/fh.h>

using namespace fh;

namespace {

void add_losses(Model& m) {
  const Dim length = m.dim("length", {.min = 2, .max = 8});
  for (const int64_t shift : {0, 1}) {
    const Entry entry = m.entry(shift == 0 ? "whole" : "shifted");
    const Tensor logits = entry.input("logits", f32, {length, 5});
    const Tensor labels = entry.input("labels", i32, {length});
    const Tensor loss = shift == 0 ? cross_entropy(logits, labels)
                                   : cross_entropy(slice(logits, 0, 0, -1), slice(labels, 0, 1, length));
    entry.output("loss", loss);
    entry.output("gradient", grad(loss, logits));
  }
}

void add_steps(Model& m) {
  const auto parameter = [&](const Text& name) { return m.root().parameter(name, {}, Fill::constant(1)); };
  const Tensors all = {parameter("used"),     parameter("carried"), parameter("rounded"),
                       parameter("unused"),   parameter("stopped"), parameter("compared"),
                       parameter("unstacked")};
  const State mean = m.root().state("mean", f32, {});
  const State calls = m.root().state("calls", f32, {});
  m.entry("values").output("values", stack(joined(all, Tensors{mean, calls}), 0));

  const auto add_step = [&](const Text& name, const auto& optimizer) {
    const Entry entry = m.entry(name);
    const Tensor x = entry.input("x", f32, {2});
    const Step last = scan({all[0], all[1]}, {x}, [&](const Tensors& old, const Tensors& now) {
      return Step{{old[0] + (old[1] * now[0]), old[1]}, {now[0] * all[6]}};
    });
    const Tensor loss =
        square(last.carry[0]) + floor(all[2]) + stop_gradient(all[4]) + where(all[5] > 0, 1, 0);
    entry.output("loss", loss);
    entry.write(mean, (mean + fh::mean(x)) / 2);
    entry.apply(optimizer, grad(loss, m.parameters()));
    entry.write(calls, calls + 1);
  };
  add_step("adamw", AdamW{.rate = 0.1, .weight_decay = 0.5});
  add_step("sgd", SGD{.rate = 0.1, .momentum = 0.9, .weight_decay = 0.5});
}

/// Predicts each label from the one input before it.
void add_classifier(Model& m) {
  add_training(m, read_training(m.settings()), [&](const Pass& pass) {
    const Tensor x = pass.entry.input("x", f32, {pass.batch, 4, 2});
    const Tensor labels = pass.entry.input("labels", i32, {pass.batch, 4});
    return cross_entropy(slice(nn::linear(m.root() / "head", x, 5), 1, 0, -1), slice(labels, 1, 1, 4));
  });
}

} // namespace

int main(int argc, char** argv) {
  return describe(argc, argv, [](Model& m) {
    if (m.settings().flag("classifier", false)) return add_classifier(m);
    add_losses(m);
    add_steps(m);
  });
}
