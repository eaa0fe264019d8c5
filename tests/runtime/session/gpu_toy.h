// A model for a GPU whose tables and PTX are written by hand. All its numbers are i32.
//
// The weights are {1000, 70}, and the state is {trained, hash}, where `trained` starts as the second weight.
//
//   shift(x[n]) -> y[n]     y = x + 1000 + trained, through the arena; but if n is 1, y = x + trained
//   mix                     for a < iterations, for b < 2: hash = 3 hash + 10 a + b
//   grid -> blocks          of its one launch, which has work for 5,000, and 64 KB of shared memory
//   late(x[n]) -> y[n]      as `shift`, but reads the arena's buffer after its end
//   idle(x[n]) -> y[n]      as `shift`, but if n is 1 it writes nothing
#pragma once

#include "runtime/core/device_model.h"

namespace fh::test {

inline constexpr int32_t gpu_toy_weights[] = {1000, 70};
inline constexpr int64_t gpu_toy_arena_bytes = 40 << 20;

/// Its sizes are n and iterations.
extern const fh_model gpu_toy;

} // namespace fh::test
