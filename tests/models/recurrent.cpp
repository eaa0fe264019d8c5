// An LSTM under a GRU, for the layers and the optimizer that the models in models/ leave out.
#include <fh/fh.h>

namespace {

using namespace fh;

void recurrent(Model& m) {
  const Scope root = m.root();
  const Training training = read_training(m.settings());
  add_training(m, training, [&](const Pass& pass) {
    const Tensor x = pass.entry.input("x", f32, {pass.batch, 11, 3});
    const Tensor lower = nn::dropout(root / "lstm", nn::lstm(root / "lstm", x, 7).output, pass.dropout);
    const Tensor y = nn::linear(root / "head", nn::gru(root / "gru", lower, 5).output, 2, {.bias = true});
    return mse(y, pass.entry.input("target", f32, y.shape()));
  });
}

} // namespace

int main(int argc, char** argv) { return fh::describe(argc, argv, recurrent); }
