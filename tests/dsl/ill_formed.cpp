// Must not compile with MISTAKE defined: the residual then does not fit the layer's output.
#include <fh/fh.h>

namespace {

using namespace fh;

constexpr void residual(Model& m, int64_t width) {
  const Entry entry = m.entry("main");
  const Tensor x = entry.input("x", f32, {2, 4});
  entry.output("y", x + nn::linear(m.root(), x, width));
}

#ifdef MISTAKE
static_assert(well_formed(residual, 5));
#else
static_assert(well_formed(residual, 4));
#endif

} // namespace
