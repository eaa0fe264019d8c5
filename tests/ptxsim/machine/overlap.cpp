#include "tests/ptxsim/machine/overlap.h"

#include "tests/ptxsim/machine/access.h"
#include "tests/ptxsim/machine/block.h"

namespace ptxsim {

void Overlap::settle() { before_wait_ = after_wait_ = {}; }

void Overlap::start_kernel(const Launch& launch) {
  if (!launch.overlaps || launch.stream != stream_) settle();
  kernel_ = launch.kernel.get();
  stream_ = launch.stream;
  touched_.clear();
  waited_ = held_back_next_ = false;
}

void Overlap::finish_kernel() {
  if (held_back_next_) before_wait_ = after_wait_;
  if (!waited_) after_wait_ = before_wait_;
  for (Allocation* allocation : touched_) {
    allocation->reads.move_to(before_wait_.reads, allocation->base, kernel_);
    allocation->writes.move_to(before_wait_.writes, allocation->base, kernel_);
  }
}

void Overlap::start_block() {
  waiters_ = {};
  first_waiter_.reset();
  block_released_early_ = false;
}

void Overlap::finish_block() {
  if (!first_waiter_) return;
  waited_ = true;
  if (!block_released_early_) held_back_next_ = true;
}

void Overlap::wait(const Warp& warp) {
  waiters_[warp.index()] |= warp.active();
  if (!first_waiter_)
    first_waiter_ = {.time = warp.block().races.ordering.now(),
                     .thread = static_cast<uint16_t>(warp.thread(first_lane(warp.active())))};
}

void Overlap::launch_dependents(const Warp& warp) {
  for (const unsigned lane : Lanes{warp.active() & ~waiters_[warp.index()]})
    if (!has_waited(warp, lane)) block_released_early_ = true;
}

bool Overlap::has_waited(const Warp& warp, unsigned lane) const {
  if (waiters_[warp.index()] & lane_bit(lane)) return true;
  return first_waiter_ &&
         warp.block().races.ordering.visible(first_waiter_->time, first_waiter_->thread, warp.thread(lane));
}

Marks* Overlap::marks_for(Allocation& allocation, Use use) {
  if (!enabled) return nullptr;
  if (std::find(touched_.begin(), touched_.end(), &allocation) == touched_.end())
    touched_.push_back(&allocation);
  Marks& marks = use == Use::read ? allocation.reads : allocation.writes;
  marks.prepare(allocation.region.size());
  return &marks;
}

Mask Overlap::exposed(const Warp& warp, bool non_coherent) const {
  if (before_wait_.empty()) return 0;
  return non_coherent || !after_wait_.empty() ? all_lanes : ~waiters_[warp.index()];
}

void Overlap::check(const Warp& warp, unsigned lane, uint64_t address, uint64_t bytes, Use use,
                    bool non_coherent) const {
  // What `ld.global.nc` reads must not change from the kernel's start on, so no wait helps it.
  const bool waited = !non_coherent && has_waited(warp, lane);
  const Unfinished& unfinished = waited ? after_wait_ : before_wait_;
  const Kernel* writer = unfinished.writes.find(address, address + bytes);
  const Kernel* other = writer || use == Use::read ? writer : unfinished.reads.find(address, address + bytes);
  if (other == nullptr) return;
  const char* reason = waited ? "a kernel between them never runs griddepcontrol.wait"
                              : "this thread has not run griddepcontrol.wait";
  warp.fail(lane, Status::launch_failed,
            {"earlier kernel not waited for: ", verb(use), " of ", bytes, " bytes at global address ",
             Hex{address}, ", ", warp.block().global.describe(address), ", which kernel ", other->name,
             " may still ", writer ? "write" : "read", ": ",
             non_coherent ? "ld.global.nc is not ordered by griddepcontrol.wait" : reason});
}

} // namespace ptxsim
