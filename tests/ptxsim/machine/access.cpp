#include "tests/ptxsim/machine/access.h"

#include "tests/ptxsim/machine/block.h"
#include "tests/ptxsim/machine/traffic.h"

#include <cstring>

namespace ptxsim {
namespace {

[[noreturn]] void refuse(const Warp& warp, const Access& access, Space space, unsigned lane, Status status,
                         const char* fault, const std::string& detail = "") {
  constexpr std::array spaces{"generic", "global", "const", "shared", "local", "param"};
  const uint64_t address = access.address[lane];
  const bool global = space == Space::global || space == Space::constant;
  warp.fail(lane, status,
            {fault, ": ", verb(access.use), " of ", access.size, " bytes at ",
             spaces[static_cast<int>(space)], " address ", Hex{address},
             global ? ", " + warp.block().global.describe(address) : "", detail});
}

/// Says why a region did not admit an access.
[[noreturn]] void refuse(const Warp& warp, const Access& access, Space space, unsigned lane,
                         const Region& region, uint64_t offset) {
  if (region.least(offset, access.size) == Region::State::closed)
    refuse(warp, access, space, lane, Status::illegal_address, "out of bounds");
  refuse(warp, access, space, lane, Status::launch_failed, "uninitialised memory");
}

/// The lanes of an access that fall in one space. The size is a constant, so that copies are single moves.
template <unsigned Size>
struct Transfer {
  Warp& warp;
  Access& access;
  Space space;
  Mask lanes;
  const Use use = access.use;
  const uint16_t used = access.used_bytes;
  Block& block = warp.block();
  PtxsimCounters& counters = block.counters();

  void admit(Region& region, uint64_t offset, unsigned lane) const {
    if (!region.admit(offset, used, use)) refuse(warp, access, space, lane, region, offset);
  }

  void move(std::byte* memory, unsigned lane) const {
    if (use == Use::read)
      std::memcpy(access.data[lane].data(), memory, Size);
    else if (use == Use::write)
      std::memcpy(memory, access.data[lane].data(), Size);
    else
      access.update(memory, access.data[lane], space);
  }

  void count(uint64_t amount, uint64_t& loaded, uint64_t& stored) const {
    if (use != Use::write) loaded += amount;
    if (use != Use::read) stored += amount;
  }

  void check_overlap() const {
    const bool non_coherent = warp.step().non_coherent;
    const unsigned first = std::countr_zero(used), bytes = std::bit_width(used) - first;
    for (const unsigned lane : Lanes{lanes & block.overlap.exposed(warp, non_coherent)})
      block.overlap.check(warp, lane, access.address[lane] + first, bytes, use, non_coherent);
  }

  void global() const {
    check_overlap();
    for (Mask rest = lanes; rest != 0;) {
      const unsigned first = first_lane(rest);
      Allocation* allocation = block.global.find(access.address[first]);
      if (allocation == nullptr || !allocation->holds(access.address[first], 1))
        refuse(warp, access, space, first, Status::illegal_address, "out of bounds");
      const bool constant = allocation->kind == Allocation::constant;
      if (constant ? use != Use::read : space == Space::constant)
        refuse(warp, access, space, first, Status::illegal_address, "wrong state space");

      Region& region = allocation->region;
      const uint64_t base = allocation->base;
      Mask inside = rest;
      for (const unsigned lane : Lanes{rest}) {
        const uint64_t offset = access.address[lane] - base;
        if (offset >= region.size()) {
          inside &= ~lane_bit(lane);
          continue;
        }
        admit(region, offset, lane);
        move(region.data() + offset, lane);
      }
      rest &= ~inside;
      if (constant) continue;
      if (Marks* marks = block.overlap.marks_for(*allocation, use))
        for (const unsigned lane : Lanes{inside}) marks->mark(access.address[lane] - base, used);
      const unsigned sectors = count_sectors(access, inside);
      if (use != Use::write) allocation->sectors_loaded += sectors;
      count(sectors, counters.sectors_loaded, counters.sectors_stored);
      count(Size * std::popcount(inside), counters.global_bytes_loaded, counters.global_bytes_stored);
    }
  }

  void shared() const {
    Races::Witness current{block.races.ordering.now(), warp.step().line, 0, use};
    for (const unsigned lane : Lanes{lanes}) {
      const uint64_t offset = access.address[lane];
      admit(block.shared, offset, lane);
      if (block.races.in_flight(offset) & used << offset % line_bytes ||
          (use != Use::read && block.races.readers(offset)))
        refuse(warp, access, space, lane, Status::launch_failed, missing_wait(block, offset));
      std::byte* memory = block.shared.data() + offset;
      const bool same = use == Use::write && std::memcmp(memory, access.data[lane].data(), Size) == 0;
      current.thread = warp.thread(lane);
      if (used == bytes_in_line(0, Size))
        check_race(offset, Size, current, same);
      else
        for (const unsigned byte : Lanes{used}) check_race(offset + byte, 1, current, same);
      move(memory, lane);
    }
    count(Size * std::popcount(lanes), counters.shared_bytes_loaded, counters.shared_bytes_stored);
    block.count_conflicts(current.line, count_bank_conflicts(access, lanes));
    block.races.ordering.note_access(warp.index(), lanes);
  }

  [[gnu::always_inline]] void check_race(uint32_t offset, unsigned size, Races::Witness current,
                                         bool same) const {
    if (const Races::Witness* other = block.races.access(offset, size, current, same))
      report(*other, current.thread % warp_size);
  }

  [[noreturn]] void report(const Races::Witness& other, unsigned lane) const {
    refuse(warp, access, space, lane, Status::launch_failed, "race",
           ", with no barrier since " + describe(block, other));
  }

  /// Each lane has `bytes` of the region, and the lanes lie `stride` apart.
  void within(Region& region, uint64_t bytes, uint64_t stride) const {
    for (const unsigned lane : Lanes{lanes}) {
      if (access.address[lane] >= bytes || bytes - access.address[lane] < Size)
        refuse(warp, access, space, lane, Status::illegal_address, "out of bounds");
      const uint64_t offset = lane * stride + access.address[lane];
      admit(region, offset, lane);
      move(region.data() + offset, lane);
    }
  }

  void run() const {
    if (space == Space::shared) return shared();
    if (space == Space::local) {
      counters.local_bytes += Size * std::popcount(lanes);
      return within(warp.frame.local, block.kernel().local_bytes, warp.frame.local.size() / warp_size);
    }
    if (space != Space::param) return global();
    if (use != Use::read)
      refuse(warp, access, space, first_lane(lanes), Status::illegal_address, "read-only");
    within(block.parameters, block.parameters.size(), 0);
  }
};

void transfer(Warp& warp, Access& access, Space space, Mask lanes) {
  if (lanes == 0) return;
  switch (access.size) {
  case 1: return Transfer<1>{warp, access, space, lanes}.run();
  case 2: return Transfer<2>{warp, access, space, lanes}.run();
  case 4: return Transfer<4>{warp, access, space, lanes}.run();
  case 8: return Transfer<8>{warp, access, space, lanes}.run();
  default: return Transfer<16>{warp, access, space, lanes}.run();
  }
}

} // namespace

void check_alignment(const Warp& warp, const Access& access) {
  uint64_t bits = 0;
  for (const uint64_t address : access.address) bits |= address;
  if ((bits & (access.size - 1)) == 0) return;
  for (const unsigned lane : Lanes{access.lanes})
    if (access.address[lane] & (access.size - 1))
      refuse(warp, access, access.space, lane, Status::misaligned_address, "misaligned");
}

void perform(Warp& warp, Access& access) {
  check_alignment(warp, access);
  if (access.space != Space::generic) return transfer(warp, access, access.space, access.lanes);
  Mask rest = access.lanes;
  for (const Space space : {Space::shared, Space::local, Space::param}) {
    Mask inside = 0;
    for (unsigned lane = 0; lane < warp_size; ++lane)
      inside |= Mask{access.address[lane] >> window_bits == window_of(space) >> window_bits} << lane;
    for (const unsigned lane : Lanes{inside & rest}) access.address[lane] -= window_of(space);
    transfer(warp, access, space, inside & rest);
    rest &= ~inside;
  }
  transfer(warp, access, Space::global, rest);
}

std::byte* reach_global(const Warp& warp, unsigned lane, uint64_t address, uint64_t bytes, Use use) {
  Block& block = warp.block();
  if (block.overlap.exposed(warp, false) & lane_bit(lane))
    block.overlap.check(warp, lane, address, bytes, use, false);
  Allocation* allocation = block.global.find(address);
  const uint64_t offset = allocation ? address - allocation->base : 0;
  const Region::State least = allocation ? allocation->region.least(offset, bytes) : Region::State::closed;
  const bool outside = least == Region::State::closed;
  if (outside || (use == Use::read && least != Region::State::written))
    warp.fail(lane, outside ? Status::illegal_address : Status::launch_failed,
              {outside ? "out of bounds: " : "uninitialised memory: ", verb(use), " of ", bytes,
               " bytes at global address ", Hex{address}, ", ", block.global.describe(address)});
  if (Marks* marks = block.overlap.marks_for(*allocation, use))
    for (uint64_t at = offset, part = 0; at < offset + bytes; at += part) {
      part = std::min(offset + bytes - at, line_bytes - (at % line_bytes));
      marks->mark(at, bytes_in_line(0, part));
    }

  PtxsimCounters& counters = block.counters();
  const uint64_t sectors = ((address + bytes + 31) / 32) - (address / 32);
  (use == Use::read ? counters.sectors_loaded : counters.sectors_stored) += sectors;
  (use == Use::read ? counters.global_bytes_loaded : counters.global_bytes_stored) += bytes;
  if (use == Use::read)
    allocation->sectors_loaded += sectors;
  else
    allocation->region.set(offset, bytes, Region::State::written);
  return allocation->region.data() + offset;
}

void begin_copies(Warp& warp, const Access& write) {
  for (const unsigned lane : Lanes{write.lanes}) {
    const uint32_t offset = write.address[lane];
    warp.block().races.in_flight(offset) |= bytes_in_line(offset, write.size);
    warp.copies.push_back(
        {offset, warp.committed[lane], static_cast<uint8_t>(write.size), static_cast<uint8_t>(lane)});
  }
}

void finish_copies(Warp& warp, uint32_t spared) {
  Races& races = warp.block().races;
  std::erase_if(warp.copies, [&](const Warp::PendingCopy& copy) {
    if (!(warp.active() & lane_bit(copy.lane)) || warp.committed[copy.lane] - copy.group <= spared)
      return false;
    const auto thread = static_cast<uint16_t>(warp.thread(copy.lane));
    races.deliver(copy.offset, copy.size, {races.ordering.now(), warp.step().line, thread, Use::write},
                  false);
    races.ordering.note_access(warp.index(), lane_bit(copy.lane));
    return true;
  });
}

const char* verb(Use use) { return std::array{"read", "write", "atomic update"}[static_cast<int>(use)]; }

std::string describe(const Block& block, const Races::Witness& access) {
  return join(
      {"the ", verb(access.use), " by ", block.describe_thread(access.thread), " at line ", access.line});
}

const char* missing_wait(Block& block, uint32_t offset) {
  if (block.races.readers(offset) != 0) return "wgmma or bulk copy not waited for";
  return block.mbarriers.delivers(offset) ? "mbarrier not waited for" : "cp.async not waited for";
}

} // namespace ptxsim
