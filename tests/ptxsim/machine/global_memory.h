// The device's address space.
#pragma once

#include "tests/ptxsim/machine/footprint.h"

#include <map>
#include <string>

namespace ptxsim {

/// Above the host's addresses lie windows of a terabyte: one for each state space that generic addresses
/// reach, then one for each allocation. None is used twice, so a stale or stray pointer hits nothing.
inline constexpr int window_bits = 40;
inline constexpr uint64_t first_space_window = 256, first_allocation_window = 512;

/// Gives the offset that turns an address in a space into a generic one.
constexpr uint64_t window_of(Space space) {
  const bool own = space == Space::shared || space == Space::local || space == Space::param;
  return own ? (first_space_window + static_cast<uint64_t>(space)) << window_bits : 0;
}

struct Allocation {
  enum Kind : uint8_t { device, variable, constant, host };
  Kind kind;
  uint64_t base;
  Region region;
  bool is_arena = false;
  /// An arena's live buffers: the end of each by its start, as offsets.
  std::map<uint64_t, uint64_t> buffers;
  uint64_t sectors_loaded = 0;
  Marks reads, writes;

  bool holds(uint64_t address, uint64_t bytes) const {
    return address - base <= region.size() && bytes <= region.size() - (address - base);
  }
  void declare(uint64_t address, uint64_t bytes);
  void retire(uint64_t address, uint64_t bytes);
};

class GlobalMemory {
public:
  Allocation& allocate(Allocation::Kind kind, uint64_t bytes, uint64_t alignment = 256);
  Allocation& pin(uint64_t bytes);
  void free(const Allocation& allocation);
  void clear();

  /// Finds the allocation that an address belongs to, even if it lies beyond the ends of one on the device.
  Allocation* find(uint64_t address);
  /// Finds the allocation that holds all of a range, and fails if there is none.
  Allocation& holder(uint64_t address, uint64_t bytes);
  /// Says where an address lies, for a message.
  std::string describe(uint64_t address);
  uint64_t used() const { return used_; }
  void reset_counters();

private:
  std::map<uint64_t, Allocation> allocations_;
  uint64_t next_window_ = first_allocation_window;
  uint64_t used_ = 0;
};

} // namespace ptxsim
