// An entry that trains: a small regression that takes one step of AdamW on each batch that it is shown.
// embedding/online.cpp uses it as a library.
#include <fh/fh.h>

namespace {

using namespace fh;

constexpr Tensor network(const Scope& s, Tensor x) {
  return nn::linear(s / "head", tanh(nn::linear(s / "hidden", x, 32, {.bias = true})), 1, {.bias = true});
}

constexpr void learner(Model& m, int64_t features) {
  const Dim batch = m.dim("batch", {.max = 64});

  const Entry predict = m.entry("predict");
  predict.output("y", network(m.root(), predict.input("x", f32, {batch, features})));

  const Entry learn = m.entry("learn");
  const Tensor guess = network(m.root(), learn.input("x", f32, {batch, features}));
  const Tensor loss = mse(guess, learn.input("y", f32, {batch, 1}));
  learn.output("loss", loss);
  learn.apply(AdamW{.rate = 0.01}, grad(loss, m.parameters()));
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { learner(m, 2); });
}
