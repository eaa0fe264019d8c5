// `wgmma`, the asynchronous instruction of Hopper's tensor cores. A warpgroup of four adjacent warps starts
// products of 64 rows by up to 256 columns, which run while the warps do other things. A thread's sums are
// laid out as those of `mma.sync` are, for one tile of 8 columns after another: m64n128 gives each thread 64
// sums.
#pragma once

#include "codegen/cuda/registers.h"

namespace fhc::cuda {

inline constexpr int64_t warpgroup_threads = 128;
inline constexpr int64_t warpgroup_rows = 64;
/// One `wgmma` takes this many bytes along K from each line.
inline constexpr int64_t wgmma_step_bytes = 32;
/// Swizzles repeat after this many bytes, at a multiple of which every matrix must begin.
inline constexpr int64_t swizzle_period = 1024;

/// Computes `thread % high / low`.
inline Index thread_bits(Kernel& kernel, int64_t low, int64_t high) {
  return digit_of(kernel, kernel.thread, low, high / low);
}

/// Allocates shared memory that begins at a multiple of `swizzle_period`.
Buffer shared_for_matrices(Kernel& kernel, int64_t bytes);

/// An operand in shared memory, in lines of 64 or 128 bytes whose 16-byte vectors are swizzled. A line runs
/// along K, or if it `is_transposed` holds one k of 64 rows or columns.
struct SharedMatrix {
  Value address;
  int64_t line_bytes = 128;
  bool is_transposed = false;
};

/// A commit group of `wgmma` that add to the same sums. f32 means tf32 here.
class ProductGroup {
public:
  /// If `sums` is empty, the sums start from zero. `fragments` are first operands in registers, four words a
  /// step.
  ProductGroup(Builder& code, DType dtype, int64_t columns, Vals sums, const Vals& fragments = {});

  void multiply(const SharedMatrix& first, const SharedMatrix& second, int64_t step);
  void multiply(int64_t fragment, const SharedMatrix& second, int64_t step);
  /// Commits the group, and waits until at most `running` groups are unfinished, counting this one. The sums
  /// of an unfinished group may only be passed to another group.
  Vals commit(int64_t running = 0);

private:
  Val descriptor(const SharedMatrix& matrix, int64_t step) const;
  void start(const Vals& first, bool is_first_transposed, const SharedMatrix& second, int64_t step);

  Builder& code_;
  DType dtype_;
  int64_t columns_;
  Vals sums_;
  Vals fragments_;
};

Vals zero_sums(Builder& code, int64_t columns);
/// Waits for all groups, after which the sums may be read.
Vals finished_sums(const Vals& sums);

/// Emits a proxy fence, which lets `wgmma` and bulk copies after the next barrier see this thread's accesses
/// to shared memory.
void fence_for_async(Builder& code);

} // namespace fhc::cuda
