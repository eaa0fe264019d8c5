// How wgmma and bulk copies reach shared memory: through the asynchronous proxy, in whole lines. The data
// move when the instruction is issued, and from then until it is waited for nobody may disturb them.
#pragma once

#include "tests/ptxsim/machine/kernel.h"

#include <span>

namespace ptxsim {

/// The offsets of lines of shared memory.
using Lines = std::vector<uint32_t>;

/// Gives where a swizzle of 32, 64 or 128 bytes puts an address. One of 16 leaves it alone.
constexpr uint32_t swizzled(uint32_t address, uint32_t bytes) {
  return address ^ (address >> 7 & (bytes / 16 - 1)) << 4;
}

void begin_async_reads(const Warp& warp, unsigned lane, std::span<const uint32_t> lines);
void end_async_reads(const Warp& warp, unsigned lane, std::span<const uint32_t> lines);

/// The writes end when their mbarrier delivers them.
void begin_async_writes(const Warp& warp, unsigned lane, std::span<const uint32_t> lines);

} // namespace ptxsim
