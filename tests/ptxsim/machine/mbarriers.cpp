#include "tests/ptxsim/machine/mbarriers.h"

#include "tests/ptxsim/machine/access.h"
#include "tests/ptxsim/machine/block.h"

#include <cstring>

namespace ptxsim {
namespace {

/// A barrier's memory holds this number, so that an ordinary store over it shows.
constexpr uint64_t seal = 0x726569727261626d;
constexpr uint32_t max_count = (1U << 20) - 1;

} // namespace

uint64_t MemoryBarrier::arrive(const Warp& warp, unsigned lane, uint32_t count, bool drops) {
  if (pending_ == 0) deliver_until_phase_ends();
  if (count == 0 || count > pending_)
    warp.fail(lane, Status::launch_failed, {"mbarrier: ", count, " arrivals come, but ", describe()});
  const uint64_t phase = phase_;
  if (drops) expected_ -= count;
  pending_ -= count;
  end_phase_if_complete();
  return phase;
}

void MemoryBarrier::release(const Warp& warp) {
  races_.ordering.release(warp.index(), warp.active(), arrivals_);
}

bool MemoryBarrier::test(const Warp& warp, unsigned parity) {
  if (phase_ % 2 == parity) deliver_until_phase_ends();
  if (phase_ % 2 == parity) return false;
  races_.ordering.acquire(warp.index(), completed_);
  return true;
}

void MemoryBarrier::deliver_until_phase_ends() {
  for (const uint64_t phase = phase_; phase == phase_ && !deliveries.empty(); deliveries.pop_front()) {
    const Delivery& delivery = deliveries.front();
    const Races::Witness now{races_.ordering.now(), delivery.line,
                             static_cast<uint16_t>(courier_ * warp_size), Use::write};
    for (const auto [offset, bytes] : delivery.targets) {
      races_.deliver(offset, bytes, now, delivery.bulk);
      if (delivery.bulk) bytes_ -= static_cast<int64_t>(bytes);
    }
    if (!delivery.bulk) --pending_;
    races_.ordering.release_courier(courier_, arrivals_);
    end_phase_if_complete();
  }
}

void MemoryBarrier::end_phase_if_complete() {
  if (pending_ != 0 || bytes_ != 0) return;
  ++phase_;
  pending_ = expected_;
  completed_ = arrivals_;
}

std::string MemoryBarrier::describe() const {
  return join(
      {"phase ", phase_, " lacks ", pending_, " of ", expected_, " arrivals, and ", bytes_, " bytes"});
}

void MemoryBarriers::finish_block(const Warp& warp) const {
  for (const auto& [offset, barrier] : barriers_)
    if (!barrier.deliveries.empty())
      warp.fail(0, Status::launch_failed,
                {"mbarrier not waited for: the block ends while the copy of line ",
                 barrier.deliveries.front().line, " is in flight"});
}

void MemoryBarriers::initialise(Warp& warp, unsigned lane, uint32_t offset, uint32_t count) {
  if (count == 0 || count > max_count)
    warp.fail(lane, Status::launch_failed, {"mbarrier: it cannot expect ", count, " arrivals"});
  if (const auto old = barriers_.find(offset); old != barriers_.end() && !old->second.deliveries.empty())
    warp.fail(lane, Status::launch_failed, {"mbarrier not waited for: it still has copies in flight"});
  Access write(Space::shared, Use::write, sizeof seal, lane_bit(lane));
  write.address.fill(offset);
  std::memcpy(write.data[lane].data(), &seal, sizeof seal);
  perform(warp, write);

  Races& races = warp.block().races;
  const Races::Witness now{races.ordering.now(), warp.step().line, static_cast<uint16_t>(warp.thread(lane)),
                           Use::write};
  invalidate(offset);
  barriers_.try_emplace(offset, races, warp_size + (offset / sizeof seal % warp_size), count, now);
}

MemoryBarrier& MemoryBarriers::at(const Warp& warp, unsigned lane, uint32_t offset) {
  const Block& block = warp.block();
  const auto found = barriers_.find(offset);
  if (found == barriers_.end() || std::memcmp(block.shared.data() + offset, &seal, sizeof seal) != 0)
    warp.fail(lane, Status::launch_failed, {"no mbarrier is initialised at shared address ", Hex{offset}});
  const Races::Witness& initialiser = found->second.initialiser;
  if (!block.races.ordering.visible(initialiser.time, initialiser.thread, warp.thread(lane)))
    warp.fail(lane, Status::launch_failed,
              {"race: an mbarrier is used with no barrier since ", describe(block, initialiser)});
  return found->second;
}

bool MemoryBarriers::delivers(uint32_t offset) const {
  for (const auto& [place, barrier] : barriers_)
    for (const MemoryBarrier::Delivery& delivery : barrier.deliveries)
      for (const Extent& target : delivery.targets)
        if (target.offset / line_bytes == offset / line_bytes) return true;
  return false;
}

} // namespace ptxsim
