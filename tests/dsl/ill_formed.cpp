// Must not compile: the residual does not fit the layer's output.
#include <fh/fh.h>

using namespace fh;

constexpr void residual(Model& m, int64_t width) {
  const Entry entry = m.entry("main");
  const Tensor x = entry.input("x", f32, {2, 4});
  entry.output("y", x + nn::linear(m.root(), x, width));
}

static_assert(well_formed(residual, 5));
