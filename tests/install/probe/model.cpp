// Each kind of input decides one digit of the result.
#include "scale.h"

#include <fh/fh.h>

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](fh::Model& m) {
    const fh::Entry forward = m.entry("forward");
    const double offset = m.settings().real("offset") + m.settings().real("shift");
    const fh::Tensor bias = m.root().parameter("bias", {1}, fh::Fill::constant(0));
    forward.output("y", forward.input("x", fh::f32, {1}) * scale + offset + bias);
  });
}
