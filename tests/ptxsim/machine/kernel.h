// A kernel as it is executed: steps over rows of 32 lanes.
#pragma once

#include "tests/ptxsim/syntax/tree.h"

#include <bit>
#include <memory>
#include <string>

namespace ptxsim {

inline constexpr unsigned warp_size = 32;

/// One bit for each lane.
using Mask = uint32_t;
inline constexpr Mask all_lanes = ~Mask{0};
constexpr Mask lane_bit(unsigned lane) { return Mask{1} << lane; }
constexpr unsigned first_lane(Mask lanes) { return std::countr_zero(lanes); }

/// Iterates over a mask, as in `for (unsigned lane : Lanes{mask})`.
struct Lanes {
  Mask rest;
  Lanes begin() const { return *this; }
  static Lanes end() { return {0}; }
  unsigned operator*() const { return first_lane(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const Lanes&) const = default;
};

/// A register of a warp. One of 64 bits takes two rows, the low halves first. A predicate is 0 or ~0.
/// Above a narrower value the bits mean nothing.
struct alignas(64) Row : std::array<uint32_t, warp_size> {};
using RowId = uint32_t;

class Warp;
struct Step;
using Handler = void (*)(const Step&, Warp&);

/// When a step's result counts as defined, in a lane where some of its registers are not.
enum class Flow : uint8_t {
  never,
  if_any,      // it may ignore an operand, as `and` does
  if_selected, // only the operand that `selp` picks matters
  copied,      // as `never`, but the step is a plain move
};

/// An instruction becomes one step, or a few.
struct Step {
  Handler run = nullptr;
  /// The handler gives this its meaning, such as an offset, a branch target or a mode.
  int64_t immediate = 0;
  uint32_t line = 0;
  /// The bytes of a load that matter.
  uint16_t used_bytes = 0xffff;
  bool ends_instruction = false;
  /// If set, the step touches a register of some wgmma.
  bool watched = false;
  /// If set, the step is a load with `.nc`.
  bool non_coherent = false;
  Flow flow = Flow::never;
  Space space = Space::generic;
  uint8_t outputs = 0, inputs = 0;
  std::array<RowId, 4> out{};
  std::array<RowId, 11> in{};
};

struct Launch;

/// What a special register is computed from.
struct ThreadPlace {
  const Launch* launch;
  Dim3 block, thread;
  unsigned lane;
};

constexpr uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

struct Extent {
  uint64_t offset = 0, bytes = 0;
};

/// A wgmma, whose registers are too many for a step.
struct GroupProduct {
  uint16_t columns;
  Type a, b;
  bool transposes_a = false, transposes_b = false, negates = false;
  /// This is empty if A is in shared memory.
  std::vector<RowId> a_registers;
  std::vector<RowId> sums;
};

struct Kernel {
  /// Rows that are filled before the first step.
  struct Constant {
    RowId row;
    uint32_t value;
  };
  struct Argument {
    RowId row;
    Extent source;
  };
  struct Special {
    RowId row;
    uint32_t (*value)(const ThreadPlace&);
  };

  std::string name;
  std::shared_ptr<const std::string> text;
  std::vector<Step> steps;
  std::vector<GroupProduct> products;

  /// For each row, the lanes that start undefined: all of a register's, and none of the others'.
  std::vector<Mask> undefined;
  std::vector<Constant> constants;
  std::vector<Argument> arguments;
  std::vector<Special> specials;

  std::vector<Extent> parameters, shared_variables;
  uint64_t parameter_bytes = 0, local_bytes = 0, static_shared_bytes = 0, dynamic_shared_offset = 0;
  std::optional<Dim3> max_threads, required_threads;
  uint32_t resident_blocks = 0;
};

struct Launch {
  std::shared_ptr<const Kernel> kernel;
  Dim3 grid, block;
  uint32_t dynamic_shared_bytes;
  std::vector<std::byte> arguments;
  const void* stream;
  /// If set, it may start before the last kernel in its stream has ended.
  bool overlaps;
};

} // namespace ptxsim
