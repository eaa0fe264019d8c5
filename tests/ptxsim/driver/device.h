// The device and the driver that the stand-in claims to be, as the environment asks.
#pragma once

#include "tests/ptxsim/machine/block.h"

namespace ptxsim {

struct Device {
  const char* name;
  int sm;
  int multiprocessors;
  int l2_bytes;
  /// A block can ask for at most this much shared memory.
  int shared_bytes;
  uint64_t memory_bytes;
  int driver_version = 13000;
  /// There are so many equal devices, of which a process can use one at a time.
  int count = 1;
  /// A module takes this long to load, as if the driver compiled it.
  int compile_milliseconds = 0;
  Schedule schedule;

  static constexpr uint32_t max_threads = 1024, max_resident_threads = 2048, default_shared_bytes = 49152;
  static constexpr int reserved_shared_bytes = 1024, max_resident_blocks = 32;
  static constexpr Dim3 max_block{1024, 1024, 64}, max_grid{0x7fffffff, 65535, 65535};

  static Device from_environment();
  static int driver_version_from_environment();

  /// Gives the architecture, and the newest version of PTX that the driver reads.
  Level level() const;
  /// `number` is a CUdevice_attribute.
  int attribute(int number) const;
};

} // namespace ptxsim
