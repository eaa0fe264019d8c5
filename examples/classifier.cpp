// A first model: a small classifier with a gated residual block. It needs no download, since parameters
// without a checkpoint get seeded values.
//
//   fhc build examples/classifier.cpp --set width=128 -o classifier
//   ./classifier bench
#include <fh/fh.h>

namespace {

using namespace fh;

struct Config {
  int64_t features = 20;
  int64_t width = 64;
  int64_t classes = 10;
};

constexpr Tensor block(const Scope& s, Tensor x, const Config& c) {
  const Tensor h = nn::rms_norm(s / "norm", x, 1e-6);
  const Tensor gated = silu(nn::linear(s / "gate", h, 4 * c.width)) * nn::linear(s / "up", h, 4 * c.width);
  return x + nn::linear(s / "down", gated, c.width);
}

constexpr void classifier(Model& m, const Config& c) {
  const Entry classify = m.entry("classify");
  const Tensor x = classify.input("x", f32, {m.dim("batch", {.max = 256}), c.features});
  const Tensor hidden =
      block(m.root() / "block", nn::linear(m.root() / "embed", x, c.width, {.bias = true}), c);
  const Tensor logits = nn::linear(m.root() / "head", hidden, c.classes, {.bias = true});
  classify.output("probabilities", softmax(logits));
  classify.output("label", argmax(logits));
}

// Builds the graph while the C++ compiler runs, so a shape error is a C++ error.
static_assert(well_formed(classifier, Config{}));

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { classifier(m, {.width = m.settings().size("width", 64)}); });
}
