// Grouped GEMM for a mixture of experts: rows that choose the same matrix are multiplied together.
//
// Rows that choose the experts 2, 0, 2, 1, 0 are put in the order 1, 4, 3, 0, 2 by a counting sort, and make
// three blocks. Each block then reads its expert's weights once. No row moves in memory: a block's rows are
// packed from where they lie, and its results are stored where they belong.
//
// Each worker sorts for itself, which takes microseconds and spares a barrier.
#pragma once

#include "codegen/common/contractions.h"
#include "codegen/cpu/kernel.h"

namespace fhc::cpu {

class ExpertBlocks {
public:
  /// Emits the sort. An expert's blocks are about equal, and all but its last are multiples of `unit`.
  ExpertBlocks(Kernel& kernel, const Contractions& matmul, int64_t max_rows, int64_t unit);

  const Index& count() const { return count_; }
  /// The place in the order at which a block begins, and at which the one before it ends.
  Index start(const Index& block) const { return indices_.of(starts_.load(block)); }
  /// The number of the row that has this place in the order.
  Index row_at(const Index& place) const;

private:
  IndexBuilder& indices_;
  Buffer order_;
  Buffer starts_;
  Index count_;
};

} // namespace fhc::cpu
