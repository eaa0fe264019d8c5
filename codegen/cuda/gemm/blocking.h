// A matmul of many rows is cut into tasks: a block of rows by a block of one strand's columns. A task's
// products end in shared memory, from where the consumers are computed.
#pragma once

#include "codegen/common/contractions.h"
#include "codegen/cuda/cost.h"
#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

struct RowBlock {
  Coordinates batch;
  Index first; ///< within the batch
  Index count;
};

struct Task {
  const SiblingSet& sibling_set;
  RowBlock rows;
  Index row_block; ///< counts through all batches
  Index first_row; ///< and so does this
  Index first_column;
  Index columns;
  Index k_split; ///< of k
};

/// Reads a contraction's finished block, by a row and a column within it.
using AccumulatorReader = std::function<Val(const Index& row, const Index& column, const Lanes&)>;

class Blocking {
public:
  /// A strand's blocks have the columns that it `wants`, or the nearest that are whole groups and multiples
  /// of `step`.
  Blocking(const Contractions& matmul, int64_t rows, function_ref<int64_t(const SiblingSet&)> wants,
           int64_t step);

  int64_t row_blocks(SizeOf size_of) const;
  int64_t tasks(SizeOf size_of) const;
  Index row_blocks(IndexBuilder& indices) const;
  RowBlock row_block(IndexBuilder& indices, const Index& number) const;

  /// `prepare` does what all strands need. A barrier follows each task.
  void for_each_task(Kernel& kernel, function_ref<void(const Task&)> body,
                     function_ref<void(const RowBlock&)> prepare = nullptr) const;
  /// Stores the results that follow from the tiles, of which each of the strand's contractions has one.
  void finish(Kernel& kernel, const Task& task, ArrayRef<AccumulatorReader> tiles) const;

  const Contractions* matmul;
  SmallVector<SiblingSet> sibling_sets;
  int64_t rows;
  int64_t k_splits = 1;

private:
  void produce(Kernel& kernel, const Task& task, Value yielded) const;
};

/// One way to do a whole kernel. It lasts as long as the contractions that it was made for.
struct MatmulPlan {
  std::function<double(SizeOf)> seconds;
  std::function<void(Launches&)> emit;
};

/// In one launch, whose blocks compute their operands for themselves.
SmallVector<MatmulPlan> tiled_plans(const Contractions& matmul, const Target& target);
/// On Hopper, with a launch before that computes the left operand once.
SmallVector<MatmulPlan> warp_specialised_plans(const Contractions& matmul, const Target& target);

/// Plans are chosen for the largest call.
inline int64_t at_bound(const Dim& extent) { return extent.max(); }
/// What the right operands take, if `element_bytes` are those of one contraction's elements.
double right_bytes(const Contractions& matmul, SizeOf size_of,
                   function_ref<double(ContractOp)> element_bytes);

/// Elements of the left operand. `row` counts within the block.
Val read_left(Kernel& kernel, const Contractions& matmul, const RowBlock& rows, const Index& row,
              const Index& k, const Lanes& lanes);

} // namespace fhc::cuda
