// A matrix in a worker's scratch.
#pragma once

#include "codegen/common/memory.h"
#include "codegen/cpu/target.h"

namespace fhc::cpu {

struct ScratchMatrix {
  Buffer buffer;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

/// Gives a stride for rows of `count` elements. It is an odd number of cache lines, so that the rows do not
/// compete for the same sets of the cache.
inline int64_t stride_for(int64_t count, DType dtype) {
  const int64_t line = cache_line_bytes / byte_width(dtype);
  return (llvm::divideCeilSigned(count, line) | 1) * line;
}

} // namespace fhc::cpu
