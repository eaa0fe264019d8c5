// Hopper's tensor cores. Four adjacent warps start products of 64 rows by up to 256 columns, which run on
// while the warps do other things. A thread's sums lie as `mma`'s would, with the tiles of 8 columns side by
// side.
#pragma once

#include "codegen/cuda/registers.h"

namespace fhc::cuda {

inline constexpr int64_t warpgroup_threads = 128;
inline constexpr int64_t warpgroup_rows = 64;
/// What one product takes from each line along k.
inline constexpr int64_t wgmma_step_bytes = 32;
/// Swizzles repeat after this many bytes, at a multiple of which every matrix must begin.
inline constexpr int64_t swizzle_period = 1024;

/// `thread % high / low`
inline Index thread_bits(Kernel& kernel, int64_t low, int64_t high) {
  return digit_of(kernel, kernel.thread, low, high / low);
}

/// Shared memory that begins at a multiple of `swizzle_period`.
Buffer shared_for_matrices(Kernel& kernel, int64_t bytes);

/// An operand in shared memory, in lines of 64 or 128 bytes whose 16-byte pieces are swizzled. A line runs
/// along k, or if it `is_transposed` holds one k of 64 rows or columns.
struct SharedMatrix {
  Value address;
  int64_t line_bytes = 128;
  bool is_transposed = false;
};

/// Products that are started together, and added to the same sums. Here f32 means tf32.
class ProductGroup {
public:
  /// Without `sums` they start from zero. `fragments` are first operands in registers, four words a step.
  ProductGroup(Builder& code, DType dtype, int64_t columns, Vals sums, const Vals& fragments = {});

  void multiply(const SharedMatrix& first, const SharedMatrix& second, int64_t step);
  void multiply(int64_t fragment, const SharedMatrix& second, int64_t step);
  /// Waits until at most `running` groups, this among them, are unfinished. Only another group may take the
  /// sums of one that is.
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
/// Waits for all groups.
Vals finished_sums(const Vals& sums);

/// Lets products and bulk copies that follow a barrier see what this thread has done to shared memory.
void fence_for_async(Builder& code);

} // namespace fhc::cuda
