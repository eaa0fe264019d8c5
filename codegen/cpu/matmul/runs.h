// Zero-point compensation for integer dot products, planned for one format and one instruction set.
//
// The instructions want the weights as unsigned levels. Q4_0 stores code + 8, so the kernel computes
// dot(levels, a) - 8 * sum(a), and starts its sums from that second term. The 8 is the centre.
//
// A run is some steps of 4 values whose products add up as integers, to be scaled once. Where sums have 16
// bits, starting from -centre * sum(a) also keeps them small: 8 steps fit for codes of up to 5 bits, and 4
// steps for 6 bits. Wider codes would saturate, and are multiplied as 16-bit numbers. NEON's `sdot` wants
// signed levels, so there 8-bit levels have their top bit flipped.
#pragma once

#include "codegen/common/blocks.h"
#include "codegen/cpu/target.h"

namespace fhc::cpu {

struct Steps {
  int64_t first;
  int64_t count;
  friend bool operator==(const Steps&, const Steps&) = default;
};

struct Run {
  Steps steps;
  int64_t group; ///< within the unit
  int64_t centre;
  bool adds_offset; ///< whether this run adds the group's offset, which one run of each group does
};

struct Runs {
  Runs(const Format& format, Dots best);

  Dots dots;
  SmallVector<Run> runs;
  SmallVector<Steps> groups;
  SmallVector<int64_t> table; ///< the format's, made unsigned
  int64_t flipped = 0;        ///< XORed into each level; 128 turns an unsigned byte into level - 128
  int64_t excess = 0;         ///< centre minus the format's zero; the offset makes up for it
};

} // namespace fhc::cpu
