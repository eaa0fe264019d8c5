// A warp's wgmma instructions in flight, and what may be done with their registers meanwhile.
#pragma once

#include "tests/ptxsim/machine/proxy.h"

#include <deque>

namespace ptxsim {

/// A plain `mov` is no access, since ptxas gives both of its registers one place: it hands their state on.
class Products {
public:
  void start(const Kernel& kernel);

  /// Sees each other step that touches a register of some product, before it runs.
  void observe(const Step& step, const Warp& warp);
  void fence() { ++fences_; }
  /// Claims the registers and the lines of shared memory.
  void issue(const GroupProduct& product, Lines lines, const Warp& warp);
  void commit() { ++groups_; }
  /// Ends all but those in the newest `spared` groups or in no group.
  void wait(uint32_t spared, const Warp& warp);
  /// Fails if any is in flight.
  void finish(const Warp& warp) const;

private:
  struct Register {
    /// The last product that used it, counted from 1, and how many fences came before its last other access.
    uint32_t product = 0, fences = 0;
    /// This is that product's n if the register holds its sums, and otherwise 0.
    uint16_t columns = 0;
  };
  struct Pending {
    uint32_t group, line;
    Lines lines;
  };

  bool in_flight(const Register& state) const { return state.product > completed_; }
  void claim(RowId row, uint16_t columns, const Warp& warp);
  [[noreturn]] void refuse(const Register& state, const char* action, const Warp& warp) const;

  std::vector<Register> registers_;
  std::deque<Pending> pending_;
  uint32_t completed_ = 0, groups_ = 0, fences_ = 0;
};

/// The four warps of each warpgroup must issue the same products, with the same descriptors.
class Warpgroups {
public:
  void start_block();
  void issue(const Warp& warp, uint64_t a, uint64_t b);
  void finish_block(std::span<const Warp> warps) const;

private:
  static constexpr unsigned warps_in_group = 4;
  struct Issue {
    const Step* step;
    uint64_t a, b;
    bool operator==(const Issue&) const = default;
  };

  std::array<std::vector<Issue>, warp_size / warps_in_group> issues_;
  std::array<uint32_t, warp_size> counts_{};
};

} // namespace ptxsim
