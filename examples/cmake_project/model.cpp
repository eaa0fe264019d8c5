// Scores how unusual each of up to 1,024 values is among the others.
#include "standard_score.h"

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](fh::Model& m) {
    const double limit = m.settings().real("limit");
    const fh::Entry score = m.entry("score");
    const fh::Tensor values = score.input("values", fh::f32, {m.dim("count", {.max = 1024})});
    score.output("scores", clamp(standard_score(m.root(), values), -limit, limit));
  });
}
