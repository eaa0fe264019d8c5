// State: a moving average over a stream that arrives in pieces of any length. Each call reads the values
// that the last one kept, and keeps the newest for the next.
//
//   fhc build examples/moving_average.cpp -o average
//   ./average run smooth --inputs values.safetensors --outputs average.safetensors
#include <fh/fh.h>

namespace {

using namespace fh;

constexpr void moving_average(Model& m, int64_t window) {
  const Dim length = m.dim("length", {.max = 1024});
  const State recent = m.root().state("recent", f32, {window - 1});

  const Entry smooth = m.entry("smooth");
  const Tensor values = concat({recent, smooth.input("values", f32, {length})}, 0);
  smooth.output("average", mean(windows(values, 0, window), -1));
  smooth.write(recent, slice(values, 0, length, values.extent(0)));
}

static_assert(well_formed(moving_average, 4));

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { moving_average(m, m.settings().size("window", 16)); });
}
