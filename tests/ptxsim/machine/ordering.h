// The happens-before relation among the threads of a block, kept in vector clocks.
//
// Each access gets the current time. Suppose that warp 0 stores at time 5, and then arrives at a barrier with
// warp 1. The clock of warp 1 then has seen[0] = 6, so the store is visible to it, but still races with
// warp 2.
#pragma once

#include "tests/ptxsim/machine/kernel.h"

#include <algorithm>

namespace ptxsim {

/// Time advances at each synchronisation, and never goes back, so nothing is cleared between blocks.
class Ordering {
public:
  using Time = uint64_t;
  /// The agents are the warps, and then as many couriers. A courier is the imaginary warp that writes what
  /// the asynchronous copies of an mbarrier deliver.
  static constexpr unsigned agents = 2 * warp_size;
  /// What an agent did before its time in `seen` is visible to ordinary accesses, and what it did before its
  /// time in `fenced` to the asynchronous proxy.
  struct Clock {
    std::array<Time, agents> seen, fenced;
  };

  Time now() const { return now_; }
  /// All that came before this is visible to every thread.
  Time epoch() const { return epoch_; }

  bool visible(Time time, unsigned by, unsigned to) const {
    if (time < epoch_ || by == to || time < warps_[to / warp_size].seen[by / warp_size]) return true;
    return by / warp_size == to / warp_size && time < threads_[to][by % warp_size];
  }
  /// Whether a proxy fence lies between an ordinary access and what a thread does now, or what any does.
  bool fenced(Time time, unsigned by, unsigned to) const {
    return fenced_for_all(time, by) || time < warps_[to / warp_size].fenced[by / warp_size];
  }
  bool fenced_for_all(Time time, unsigned by) const { return time < fenced_for_all_[by / warp_size]; }

  void note_access(unsigned warp, Mask lanes) {
    loose_[warp].accesses |= lanes;
    loose_[warp].unfenced |= lanes;
  }
  void note_async_read(unsigned warp, Mask lanes) { loose_[warp].accesses |= lanes; }

  void start_block() {
    order_block();
    fenced_for_all_.fill(epoch_);
  }

  void order_block() {
    epoch_ = ++now_;
    loose_ = {};
    for (const unsigned warp : Lanes{fencing_warps_}) merge(fenced_for_all_, warps_[warp].fenced);
    fencing_warps_ = 0;
  }

  void order_warp(unsigned warp) {
    warps_[warp].seen[warp] = ++now_;
    loose_[warp] = {};
  }

  void order_lanes(unsigned warp, Mask lanes) {
    LaneTimes* threads = &threads_[warp * warp_size];
    LaneTimes joint{};
    ++now_;
    for (const unsigned lane : Lanes{lanes}) {
      merge(joint, threads[lane]);
      joint[lane] = now_;
    }
    for (const unsigned lane : Lanes{lanes}) threads[lane] = joint;
  }

  /// Applies a proxy fence to all accesses that these lanes can see. Clocks are kept for whole warps, so the
  /// lanes' own accesses count as fenced only once no other lane of the warp has an unfenced one.
  void fence_proxy(unsigned warp, Mask lanes) {
    Clock& clock = warps_[warp];
    for (unsigned i = 0; i < agents; ++i)
      clock.fenced[i] = std::max({clock.fenced[i], clock.seen[i], epoch_});
    loose_[warp].unfenced &= ~lanes;
    if (loose_[warp].unfenced == 0) clock.fenced[warp] = ++now_;
    fencing_warps_ |= lane_bit(warp);
  }

  /// `release` and `acquire` are the two halves of a barrier among some warps. The lanes' own accesses count
  /// as they do for a fence.
  void release(unsigned warp, Mask lanes, Clock& barrier) {
    merge(barrier, warps_[warp]);
    loose_[warp].accesses &= ~lanes;
    if (loose_[warp].accesses == 0) barrier.seen[warp] = ++now_;
  }
  void release_courier(unsigned agent, Clock& barrier) { barrier.seen[agent] = ++now_; }
  void acquire(unsigned warp, const Clock& barrier) { merge(warps_[warp], barrier); }

private:
  using LaneTimes = std::array<Time, warp_size>;
  /// The lanes that have touched shared memory since their warp was last ordered.
  struct Loose {
    Mask accesses, unfenced;
  };

  template <size_t Count>
  static void merge(std::array<Time, Count>& into, const std::array<Time, Count>& other) {
    for (unsigned i = 0; i < Count; ++i) into[i] = std::max(into[i], other[i]);
  }
  static void merge(Clock& into, const Clock& other) {
    merge(into.seen, other.seen);
    merge(into.fenced, other.fenced);
  }

  Time now_ = 1, epoch_ = 1;
  std::array<Clock, warp_size> warps_{};
  std::vector<LaneTimes> threads_ = std::vector<LaneTimes>(warp_size * warp_size);
  std::array<Loose, warp_size> loose_{};
  std::array<Time, agents> fenced_for_all_{};
  Mask fencing_warps_ = 0;
};

} // namespace ptxsim
