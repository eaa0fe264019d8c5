// The barriers that live in shared memory. A copy completes as late as possible: only when a thread tests
// its barrier, and the phase would otherwise be unfinished.
#pragma once

#include "tests/ptxsim/machine/races.h"

#include <deque>
#include <map>

namespace ptxsim {

class MemoryBarrier {
public:
  /// Copies in flight, and what their end does to the barrier.
  struct Delivery {
    std::vector<Extent> targets;
    uint32_t line;
    /// Bulk copies count their bytes. Those of `cp.async` end with an arrival, and are ordinary writes.
    bool bulk;
  };

  MemoryBarrier(Races& races, unsigned courier, uint32_t count, const Races::Witness& initialiser)
      : initialiser(initialiser), races_(races), courier_(courier), expected_(count), pending_(count) {}

  void expect_bytes(int64_t bytes) { bytes_ += bytes; }
  void expect_arrival() { ++pending_; }
  /// Returns the phase that the arrival belongs to.
  uint64_t arrive(const Warp& warp, unsigned lane, uint32_t count, bool drops);
  void release(const Warp& warp);
  /// Whether the phase with this parity is over. If so, the warp sees all that led to its end.
  bool test(const Warp& warp, unsigned parity);
  /// Says what the present phase lacks, for a message.
  std::string describe() const;

  std::deque<Delivery> deliveries;
  const Races::Witness initialiser;

private:
  void deliver_until_phase_ends();
  void end_phase_if_complete();

  Races& races_;
  unsigned courier_;
  int64_t expected_, pending_, bytes_ = 0;
  uint64_t phase_ = 0; ///< This many phases are complete.
  Ordering::Clock arrivals_{}, completed_{};
};

class MemoryBarriers {
public:
  void start_block() { *this = {}; }
  /// Fails if copies are still in flight.
  void finish_block(const Warp& warp) const;

  void initialise(Warp& warp, unsigned lane, uint32_t offset, uint32_t count);
  void invalidate(uint32_t offset) { barriers_.erase(offset); }
  MemoryBarrier& at(const Warp& warp, unsigned lane, uint32_t offset);
  /// Whether one of them is yet to deliver a part of this line.
  bool delivers(uint32_t offset) const;

  /// This counts the tests that failed since the last arrival.
  unsigned vain_tests = 0;

private:
  std::map<uint32_t, MemoryBarrier> barriers_;
};

} // namespace ptxsim
