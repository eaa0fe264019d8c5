#include "tests/ptxsim/machine/proxy.h"

#include "tests/ptxsim/machine/access.h"
#include "tests/ptxsim/machine/block.h"

namespace ptxsim {
namespace {

struct ProxyAccess {
  const Warp& warp;
  unsigned lane;
  Use use;
  Block& block = warp.block();
  const unsigned thread = warp.thread(lane);

  [[noreturn]] void refuse(uint32_t offset, Status status, const char* fault,
                           const std::string& detail = "") const {
    warp.fail(lane, status,
              {fault, ": asynchronous ", verb(use), " at shared address ", Hex{offset}, detail});
  }

  [[gnu::always_inline]] void check(uint32_t offset) const {
    if (!block.shared.admit(offset, bytes_in_line(0, line_bytes), use)) {
      if (block.shared.least(offset, line_bytes) == Region::State::closed)
        refuse(offset, Status::illegal_address, "out of bounds");
      refuse(offset, Status::launch_failed, "uninitialised memory");
    }
    Races& races = block.races;
    if (races.in_flight(offset) || (use == Use::write && races.readers(offset)))
      refuse(offset, Status::launch_failed, missing_wait(block, offset));
    if (const Races::Witness* other = races.conflict(offset, use, thread))
      refuse(offset, Status::launch_failed, "race", ", with no barrier since " + describe(block, *other));
    if (const Races::Witness* other = races.unfenced_conflict(offset, use, thread))
      refuse(offset, Status::launch_failed, "missing proxy fence",
             ", with no fence.proxy.async since " + describe(block, *other));
  }
};

} // namespace

void begin_async_reads(const Warp& warp, unsigned lane, std::span<const uint32_t> lines) {
  const ProxyAccess access{warp, lane, Use::read};
  for (const uint32_t offset : lines) {
    access.check(offset);
    ++access.block.races.readers(offset);
  }
}

void end_async_reads(const Warp& warp, unsigned lane, std::span<const uint32_t> lines) {
  Races& races = warp.block().races;
  // For the other threads, the reads happen now.
  const Races::Witness now{races.ordering.now(), warp.step().line, static_cast<uint16_t>(warp.thread(lane))};
  for (const uint32_t offset : lines) {
    --races.readers(offset);
    races.record_async_read(offset, now);
  }
  races.ordering.note_async_read(warp.index(), lane_bit(lane));
}

void begin_async_writes(const Warp& warp, unsigned lane, std::span<const uint32_t> lines) {
  const ProxyAccess access{warp, lane, Use::write};
  for (const uint32_t offset : lines) {
    access.check(offset);
    access.block.races.in_flight(offset) = bytes_in_line(0, line_bytes);
  }
}

} // namespace ptxsim
