// The one way in which kernels reach memory: checked, counted, and a warp at a time.
#pragma once

#include "tests/ptxsim/machine/races.h"
#include "tests/ptxsim/machine/warp.h"

namespace ptxsim {

/// The bytes of one lane.
struct alignas(line_bytes) Chunk : std::array<std::byte, line_bytes> {};

struct Access {
  Access(Space space, Use use, unsigned size, Mask lanes)
      : space(space), use(use), size(size), lanes(lanes) {}

  Space space;
  Use use;
  unsigned size;
  Mask lanes;
  /// Only these bytes of each lane's access are checked, though all are read.
  uint16_t used_bytes = bytes_in_line(0, size);
  /// An atomic has this function, which changes memory by the operands in a chunk, and leaves the old value
  /// there.
  void (*update)(std::byte* memory, Chunk& chunk, Space space) = nullptr;
  std::array<uint64_t, warp_size> address;
  std::array<Chunk, warp_size> data;
};

/// Moves `data` to or from memory, or fails.
void perform(Warp& warp, Access& access);

/// Checks and counts one lane's access to a range of global memory, and returns its bytes.
std::byte* reach_global(const Warp& warp, unsigned lane, uint64_t address, uint64_t bytes, Use use);

void check_alignment(const Warp& warp, const Access& access);

/// Makes shared memory that was just written untouchable, until `finish_copies`.
void begin_copies(Warp& warp, const Access& write);

/// Delivers the active lanes' copies, except those in their newest `spared` groups or in no group.
void finish_copies(Warp& warp, uint32_t spared);

/// These give parts of messages. The last names the fault of touching a line that asynchronous work still
/// uses.
const char* verb(Use use);
std::string describe(const Block& block, const Races::Witness& access);
const char* missing_wait(Block& block, uint32_t offset);

} // namespace ptxsim
