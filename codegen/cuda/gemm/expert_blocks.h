// Grouped GEMM for a mixture of experts: a first launch sorts the rows by the matrix that they chose, and
// cuts each expert's rows into blocks. No row moves in memory; the GEMM finds them through the sorted list.
//
// An expert whose rows begin at place p gets the block numbers from p / block_rows + its own number on. So no
// expert needs to know how many blocks the others have, and at most two of its blocks are not full.
#pragma once

#include "codegen/common/contractions.h"
#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

class ExpertBlocks {
public:
  /// Adds the launch that sorts.
  ExpertBlocks(Launches& launches, const Contractions& matmul, int64_t block_rows);

  /// Gives the place in the sorted list at which a block begins, and at which the one before it ends.
  Index start(Kernel& kernel, const Index& block) const;
  /// Gives the number of the row that has this place in the sorted list.
  Index row_at(Kernel& kernel, const Index& place) const;

private:
  void sort(Kernel& kernel, const Contractions& matmul, const Index& expert, int64_t block_rows) const;

  Workspace order_;
  Workspace starts_;
};

} // namespace fhc::cuda
