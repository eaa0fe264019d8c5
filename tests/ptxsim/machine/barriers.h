// The sixteen barriers of a block.
#pragma once

#include "tests/ptxsim/machine/ordering.h"

#include <span>

namespace ptxsim {

class Barriers {
public:
  struct Arrival {
    uint32_t barrier;
    /// 0 stands for the whole block.
    uint32_t threads;
    uint32_t votes;
    bool waits, aligned;
  };

  void start_block(std::span<Warp> warps, uint32_t threads, Ordering& ordering);
  void arrive(Warp& warp, const Arrival& arrival);
  /// Opens the barriers that only warps which have exited were holding up.
  void notice_exit();
  /// Fails if some threads have exited without an aligned barrier that others came to. The ISA asks all
  /// threads of a block to execute one, even if it counts fewer.
  void finish_block() const;

private:
  struct Barrier {
    /// These are sets of warps.
    Mask arrived = 0, waiting = 0;
    uint32_t expected = 0, threads = 0, votes = 0;
    /// If this is set, every thread of the block must arrive at this very step.
    const Step* common_step = nullptr;
    Ordering::Clock clock{};
  };

  /// Counts a warp's arrivals at aligned barriers.
  struct Aligned {
    uint64_t arrivals = 0, threads = 0;
    uint32_t last_line = 0;
  };

  void open_if_complete(Barrier& barrier);

  std::span<Warp> warps_;
  uint32_t threads_ = 0;
  Ordering* ordering_ = nullptr;
  std::array<Barrier, 16> barriers_;
  std::array<Aligned, warp_size> aligned_;
};

} // namespace ptxsim
