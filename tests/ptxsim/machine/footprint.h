// The bytes of global memory that kernels have touched.
#pragma once

#include "tests/ptxsim/machine/kernel.h"
#include "tests/ptxsim/machine/region.h"

#include <map>

namespace ptxsim {

/// Ranges of addresses, each with the last kernel that touched it.
class Footprint {
public:
  void add(uint64_t start, uint64_t end, const Kernel* kernel);
  /// Gives a kernel that touched a part of the range, or null.
  const Kernel* find(uint64_t start, uint64_t end) const;
  bool empty() const { return ranges_.empty(); }

private:
  struct Range {
    uint64_t end;
    const Kernel* kernel;
  };
  std::map<uint64_t, Range> ranges_;
};

/// What the running kernel has touched in one allocation: a bit for each byte, which is quicker to set.
class Marks {
public:
  void prepare(uint64_t bytes);
  void mark(uint64_t offset, uint16_t bytes) {
    lines_[offset / line_bytes] |= bytes << offset % line_bytes;
    if (!listed_[offset / page_bytes]) list(offset / page_bytes);
  }
  /// Adds the marked bytes to a footprint, and clears the marks.
  void move_to(Footprint& footprint, uint64_t base, const Kernel* kernel);

private:
  static constexpr uint64_t page_bytes = 4096;
  void list(uint64_t page);

  Zeroed<uint16_t> lines_;
  Zeroed<bool> listed_;
  std::vector<uint64_t> pages_;
};

} // namespace ptxsim
