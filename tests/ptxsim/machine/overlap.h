// Programmatic dependent launch. Kernels still run one after another here, so each access is checked against
// what the earlier kernels that may yet be running have touched.
//
// A kernel may start once each block of the one before has exited or run `launch_dependents`. What that one
// had not waited for by then may still run too. `griddepcontrol.wait` ends the kernel before, and no other
// unless that one waited in its turn.
#pragma once

#include "tests/ptxsim/machine/global_memory.h"
#include "tests/ptxsim/machine/races.h"

namespace ptxsim {

class Overlap {
public:
  struct Unfinished {
    Footprint reads, writes;
    bool empty() const { return reads.empty() && writes.empty(); }
  };

  /// Footprints are kept only once a launch has asked to overlap.
  bool enabled = false;

  /// Notes that all earlier kernels have ended.
  void settle();
  void start_kernel(const Launch& launch);
  void finish_kernel();
  void start_block();
  void finish_block();

  void wait(const Warp& warp);
  void launch_dependents(const Warp& warp);

  /// Gives the marks in which the running kernel notes such an access, or null if none are kept.
  Marks* marks_for(Allocation& allocation, Use use);
  /// Gives the lanes of a warp whose accesses need a `check`.
  Mask exposed(const Warp& warp, bool non_coherent) const;
  void check(const Warp& warp, unsigned lane, uint64_t address, uint64_t bytes, Use use,
             bool non_coherent) const;

private:
  bool has_waited(const Warp& warp, unsigned lane) const;

  /// These hold what unfinished kernels may touch, before and after a thread of the running kernel waits.
  Unfinished before_wait_, after_wait_;
  const Kernel* kernel_ = nullptr;
  const void* stream_ = nullptr;
  std::vector<Allocation*> touched_;
  /// Whether some block waited at all, and whether one did so before it let the next kernel start.
  bool waited_ = false, held_back_next_ = false;

  std::array<Mask, warp_size> waiters_{};
  std::optional<Races::Witness> first_waiter_;
  bool block_released_early_ = false;
};

} // namespace ptxsim
