// The gated delta rule by itself, with its state kept from call to call.
#include <fh/fh.h>

int main(int argc, char** argv) {
  using namespace fh;
  return describe(argc, argv, [](Model& m) {
    const Entry entry = m.entry("steps");
    const Tensor x = entry.input("x", f32, {m.dim("T", {.max = 64}), 3, 95});
    const Tensors parts = split(unsqueeze(x, 0), -1, {37, 37, 19, 1, 1});
    const State state = m.root().state("memory", f32, {1, 3, 37, 19});
    const nn::DeltaRule rule{-abs(squeeze(parts[3], -1)), abs(squeeze(parts[4], -1)), state};
    const nn::Scanned result = nn::gated_delta_rule(parts[0], parts[1], parts[2], rule);
    entry.output("y", squeeze(result.output, 0));
    entry.write(state, result.state);
  });
}
