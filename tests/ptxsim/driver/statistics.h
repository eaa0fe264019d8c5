// The counters: for each kernel's name, and for what belongs to no kernel.
#pragma once

#include "tests/ptxsim/machine/block.h"

#include <map>
#include <string>
#include <vector>

namespace ptxsim {

struct Statistics {
  /// The ordinal of the device that last had the context.
  int device = 0;
  std::map<std::string, KernelRecord> kernels;
  struct Grid {
    std::string kernel;
    uint64_t blocks, threads, shared_bytes;
    bool overlaps;
  };
  /// This has the grid of each launch, in their order.
  std::vector<Grid> grids;
  PtxsimCounters other{};
  struct Freed {
    uint64_t bytes, sectors_loaded;
  };
  std::vector<Freed> allocations;

  PtxsimCounters total() const;
  /// Writes the counters as JSON, which README.md describes.
  void write(const char* path) const;
};

} // namespace ptxsim
