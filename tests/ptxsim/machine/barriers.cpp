#include "tests/ptxsim/machine/barriers.h"

#include "tests/ptxsim/machine/warp.h"

namespace ptxsim {

void Barriers::start_block(std::span<Warp> warps, uint32_t threads, Ordering& ordering) {
  warps_ = warps;
  threads_ = threads;
  ordering_ = &ordering;
  for (Barrier& barrier : barriers_)
    if (barrier.arrived) barrier = {};
  aligned_ = {};
}

void Barriers::finish_block() const {
  const Aligned most = std::ranges::max(aligned_, {}, &Aligned::arrivals);
  for (const Warp& warp : warps_)
    if (aligned_[warp.index()].threads != most.arrivals * std::min(warp_size, threads_ - warp.thread(0)))
      warp.fail(0, Status::launch_failed,
                {"divergent barrier: threads of this warp exited without a bar.sync that others reach, at or "
                 "before line ",
                 most.last_line});
}

void Barriers::arrive(Warp& warp, const Arrival& arrival) {
  const unsigned lane = first_lane(warp.active());
  if (arrival.barrier >= barriers_.size() || arrival.threads % warp_size != 0)
    warp.fail(lane, Status::launch_failed,
              {"there is no barrier ", arrival.barrier, " for ", arrival.threads, " threads"});
  Barrier& barrier = barriers_[arrival.barrier];
  const Step* common_step = arrival.aligned && arrival.threads == 0 ? &warp.step() : nullptr;
  if (barrier.arrived == 0) {
    barrier.expected = arrival.threads;
    barrier.common_step = common_step;
  } else if (barrier.arrived & lane_bit(warp.index())) {
    warp.fail(lane, Status::launch_failed, {"divergent barrier: the warp arrives twice"});
  } else if (barrier.expected != arrival.threads || barrier.common_step != common_step) {
    const Warp& other = warps_[first_lane(barrier.arrived)];
    warp.fail(lane, Status::launch_failed,
              {"divergent barrier: warp ", other.index(), " is at line ", other.step().line,
               barrier.expected != arrival.threads ? ", and gave another count of threads" : ""});
  }
  barrier.arrived |= lane_bit(warp.index());
  barrier.threads += std::popcount(warp.active());
  barrier.votes += arrival.votes;
  if (Aligned& own = aligned_[warp.index()]; arrival.aligned)
    own = {own.arrivals + 1, own.threads + std::popcount(warp.active()), warp.step().line};
  if (arrival.threads != 0) {
    ordering_->order_warp(warp.index());
    ordering_->release(warp.index(), all_lanes, barrier.clock);
  }
  if (arrival.waits) {
    barrier.waiting |= lane_bit(warp.index());
    warp.at_barrier = true;
    warp.suspend();
  }
  open_if_complete(barrier);
}

void Barriers::notice_exit() {
  for (Barrier& barrier : barriers_)
    if (barrier.arrived) open_if_complete(barrier);
}

void Barriers::open_if_complete(Barrier& barrier) {
  uint32_t needed = barrier.expected / warp_size;
  if (barrier.expected == 0)
    for (const Warp& warp : warps_) needed += warp.alive() != 0;
  if (std::popcount(barrier.arrived) < static_cast<int>(needed)) return;

  if (barrier.common_step && barrier.threads != threads_) {
    const Warp& warp = warps_[first_lane(barrier.arrived)];
    warp.fail(
        first_lane(warp.alive()), Status::launch_failed,
        {"divergent barrier: ", threads_ - barrier.threads, " of ", threads_, " threads exited without it"});
  }
  if (barrier.expected == 0) ordering_->order_block();
  for (const unsigned index : Lanes{barrier.waiting}) {
    Warp& warp = warps_[index];
    if (barrier.expected != 0) ordering_->acquire(index, barrier.clock);
    warp.at_barrier = false;
    warp.barrier_threads = barrier.threads;
    warp.barrier_votes = barrier.votes;
  }
  barrier = {};
}

} // namespace ptxsim
