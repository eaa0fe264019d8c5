// The transpose is a butterfly: each round swaps one bit of the vector's number with that bit of the lane's.
// Only the last rounds cross the halves of a register, which is slow.
#include "codegen/cpu/microkernels/lanes.h"

namespace fhc::cpu {
namespace {

/// Lanes whose number lacks `bit` come from `a` and the others from `b`, each from the lane that the flip
/// names.
Val merged(int64_t bit, Val a, int64_t flip_a, Val b, int64_t flip_b) {
  SmallVector<int64_t> sources;
  for (int64_t lane = 0; lane < a.lanes(); ++lane)
    sources.push_back((lane & bit) == 0 ? lane ^ flip_a : a.lanes() + (lane ^ flip_b));
  return pick_lanes(a, b, sources);
}

} // namespace

Vals transposed(Vals vectors) {
  const int64_t lanes = std::ssize(vectors);
  for (int64_t bit = 1; bit < lanes; bit *= 2) {
    for (int64_t i = 0; i < lanes; ++i) {
      if ((i & bit) != 0) continue;
      const Val low = merged(bit, vectors[i], 0, vectors[i + bit], bit);
      vectors[i + bit] = merged(bit, vectors[i], bit, vectors[i + bit], 0);
      vectors[i] = low;
    }
  }
  return vectors;
}

} // namespace fhc::cpu
