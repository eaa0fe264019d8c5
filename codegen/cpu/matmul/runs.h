// How the products of a unit's codes and activations are added up on a target.
//
// Levels are unsigned, as the instructions want them. A run is some steps over which their products add up as
// integers, to be scaled once. Its sums start from -centre times the sum of the activations, which takes off
// the format's zero. Where sums have 16 bits that start also keeps them small: 8 steps fit for codes of up to
// 5 bits, and 4 steps for 6 bits. Wider codes would saturate, and are multiplied as halves.
// `sdot` wants signed levels instead, which only those of 8 bits are not as they stand.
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
  bool adds_offset; ///< times the sum of the group's activations; one run of a group does
};

struct Runs {
  Runs(const Format& format, Dots best);

  Dots dots;
  SmallVector<Run> runs;
  SmallVector<Steps> groups;
  SmallVector<int64_t> table; ///< the format's, made unsigned
  int64_t flipped = 0;        ///< the bit that takes itself off a level, as a signed byte
  int64_t excess = 0;         ///< by which the centres fall short of giving each code; it joins the offset
};

} // namespace fhc::cpu
