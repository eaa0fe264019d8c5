// The block tiles of a GEMM, and their epilogue. A task is a block of rows by a block of one sibling set's
// columns, over one split of K: a 512 x 4096 result in tiles of 128 x 128 has 128 tasks. A task's
// accumulators end in shared memory, from which the fused consumers are computed.
#pragma once

#include "codegen/cuda/cost.h"
#include "codegen/cuda/gemm/expert_blocks.h"

namespace fhc::cuda {

struct RowBlock {
  Coordinates batch;
  Index first; ///< This counts within the batch.
  Index count;
  /// If set, `first` is a place in this order, and `batch` is that of the first row.
  const ExpertBlocks* sorted = nullptr;
};

struct Task {
  const SiblingSet& sibling_set;
  RowBlock rows;
  Index row_block; ///< This counts through all batches.
  Index first_row; ///< This counts through all batches too.
  Index first_column;
  Index columns;
  Index k_split; ///< With split-K, this says which split the task sums.
};

/// Reads a contraction's finished block tile, by a row and a column within it.
using AccumulatorReader = std::function<Val(const Index& row, const Index& column, const Lanes&)>;

class Blocking {
public:
  /// A sibling set's tiles have the columns that it `wants`, rounded down to whole column groups and to a
  /// multiple of `step`, but at least one such multiple.
  Blocking(const Contractions& matmul, int64_t rows, function_ref<int64_t(const SiblingSet&)> wants,
           int64_t step);

  int64_t row_blocks(SizeOf size_of) const;
  int64_t column_blocks(SizeOf size_of) const;
  int64_t tasks(SizeOf size_of) const;
  Index row_blocks(IndexBuilder& indices) const;
  RowBlock row_block(IndexBuilder& indices, const Index& number) const;

  /// `prepare` does the work that all sibling sets need for a block of rows. A barrier follows each task.
  void for_each_task(Kernel& kernel, function_ref<void(const Task&)> body,
                     function_ref<void(const RowBlock&)> prepare = nullptr) const;
  /// Runs the epilogue, and stores its results. `tiles` has one reader for each contraction of the sibling
  /// set.
  void finish(Kernel& kernel, const Task& task, ArrayRef<AccumulatorReader> tiles) const;

  const Contractions* matmul;
  SmallVector<SiblingSet> sibling_sets;
  int64_t rows;
  int64_t k_splits = 1;
  /// If the matmul sorts its rows by expert, this must be set before any code is emitted.
  std::optional<ExpertBlocks> sorted;

private:
  /// Runs `body` unless the block is empty.
  void with_row_block(Kernel& kernel, const Index& number, function_ref<void(const RowBlock&)> body) const;
  /// Sets `row_in_tile` to the row of each element, before it computes that.
  void produce(Kernel& kernel, const Task& task, Value yielded, Index& row_in_tile) const;
};

/// One way to compute a whole matmul kernel. It must not outlive the contractions that it was made for.
struct MatmulPlan {
  std::function<double(SizeOf)> seconds;
  std::function<void(Launches&)> emit;
};

/// Lists the plans of one launch, in which each block computes its own operands.
SmallVector<MatmulPlan> tiled_plans(const Contractions& matmul, const Target& target);
/// Lists Hopper's warp-specialised plans, in which an earlier launch computes the left operand once.
SmallVector<MatmulPlan> warp_specialised_plans(const Contractions& matmul, const Target& target);

/// Plans are chosen for the largest call.
inline int64_t at_bound(const Dim& extent) { return extent.max(); }
/// Gives the bytes of all right operands, from the bytes of one element of each.
double right_bytes(const Contractions& matmul, SizeOf size_of,
                   function_ref<double(ContractOp)> element_bytes);

/// Computes elements of the left operand. `row` counts within the block.
Val read_left(Kernel& kernel, const Contractions& matmul, const RowBlock& rows, const Index& row,
              const Index& k, const Lanes& lanes);

} // namespace fhc::cuda
