// A block's share of a bundle, which is some pieces in a few rows, and the consumers that follow from it.
#pragma once

#include "codegen/cuda/gemv/microkernel.h"

namespace fhc::cuda {

class BlockTile {
public:
  /// The `number`th of `tasks`, whose sizes differ by a piece at most. Both are i32.
  BlockTile(Kernel& kernel, const Contractions& matmul, const GemvPlan& plan, const GemvPlan::Part& part,
            const RowBlock& rows, Val number, Val tasks);

  /// The ranks of a value's columns that the share has: the first, how many, and the most in any share.
  Index first(Value value) const { return first_group_ * epilogue_.grouping_of(value).width(); }
  Index count(Value value) const;
  int64_t capacity(Value value) const { return part_.capacity * epilogue_.grouping_of(value).width(); }
  /// Of a buffer that holds the share of a value, row by row.
  int64_t size(Value value) const { return plan_.rows * capacity(value); }
  Index offset(Value value, const Coordinates& at) const;

  /// Starts to load what the consumers read from memory, such as a residual, so that they need not wait.
  void fetch_side_inputs(bool frozen);
  void deposit_side_inputs();
  /// Computes and stores the results, once the contractions are bound.
  void finish();

private:
  /// Calls `body` if the share has an element at this offset.
  Vals at_offset(Value value, const Index& offset, const Vals& otherwise,
                 function_ref<Vals(const Coordinates&)> body) const;
  void for_each_element(Value value, const Index& first, int64_t step,
                        function_ref<void(Index, const Coordinates&)> body) const;
  void reduce(Value reduction);

  Kernel& kernel_;
  IndexBuilder& indices_;
  const Contractions& matmul_;
  const GemvPlan& plan_;
  const GemvPlan::Part& part_;
  const EpilogueGraph& epilogue_;
  Index first_row_; ///< through all batches
  Index rows_;
  Index first_group_;
  Index groups_;
  /// Each thread holds one element of one side, which is an operand of a consumer.
  DenseMap<mlir::OpOperand*, int64_t> first_thread_;
  int64_t free_threads_;
  Val held_;
};

} // namespace fhc::cuda
