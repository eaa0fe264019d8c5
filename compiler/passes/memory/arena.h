// A best-fit allocator, which hands out offsets in one block of memory, whose size is known only afterward.
#pragma once

#include "runtime/core/model.h"

#include <fh/core/rules.h>

#include <algorithm>
#include <map>
#include <stdexcept>

namespace fhc {

inline void require_within_memory_limit(int64_t bytes) {
  if (bytes > fh::rules::max_tensor_bytes)
    throw std::runtime_error("the model's tensors together are over the limit of 256 TiB");
}

class Arena {
public:
  /// Takes the smallest gap that fits, or else extends the block.
  int64_t allocate(int64_t bytes) {
    bytes = (std::max<int64_t>(bytes, 1) + FH_ALIGNMENT - 1) / FH_ALIGNMENT * FH_ALIGNMENT;
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap)
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;

    int64_t offset = end_;
    if (best == gaps_.end()) {
      end_ += bytes;
      require_within_memory_limit(end_);
      peak_ = std::max(peak_, end_);
    } else {
      offset = best->first;
      if (best->second > bytes) gaps_[offset + bytes] = best->second - bytes;
      gaps_.erase(best);
    }
    used_[offset] = bytes;
    return offset;
  }

  void release(int64_t offset) {
    int64_t end = offset + used_.extract(offset).mapped();
    if (const auto after = gaps_.extract(end)) end += after.mapped();
    if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
      --before;
      if (before->first + before->second == offset) offset = gaps_.extract(before).key();
    }
    if (end == end_)
      end_ = offset;
    else
      gaps_[offset] = end - offset;
  }

  int64_t peak() const { return peak_; }

private:
  std::map<int64_t, int64_t> used_; // sizes by offset
  std::map<int64_t, int64_t> gaps_;
  int64_t end_ = 0;
  int64_t peak_ = 0;
};

} // namespace fhc
