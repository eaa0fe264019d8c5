// One block's tile of a GEMV, which is some column groups of one epilogue graph in a few rows, and the code
// of its epilogue.
#pragma once

#include "codegen/cuda/gemv/microkernel.h"

namespace fhc::cuda {

class BlockTile {
public:
  /// This is tile `number` of `tasks`, both of them i32. The tiles' sizes differ by at most one column group.
  BlockTile(Kernel& kernel, const Contractions& matmul, const GemvPlan& plan, const GemvPlan::Part& part,
            const RowBlock& rows, Val number, Val tasks);

  /// These give the ranks of a value's columns in this tile: the first, their count, and the most in any
  /// tile.
  Index first(Value value) const { return first_group_ * epilogue_.grouping_of(value).width(); }
  Index count(Value value) const;
  int64_t capacity(Value value) const { return part_.capacity * epilogue_.grouping_of(value).width(); }
  /// These give the size of a row-major buffer that holds the tile of a value, and an element's offset in it.
  int64_t size(Value value) const { return plan_.rows * capacity(value); }
  Index offset(Value value, const Coordinates& at) const;

  /// Prefetches the epilogue's side inputs, such as a residual, so that it need not wait for them.
  void fetch_side_inputs(bool frozen);
  void deposit_side_inputs();
  /// Computes and stores the results, once the contractions are bound.
  void finish();

private:
  /// Calls `body` if the tile has an element at this offset, and otherwise gives `otherwise`.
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
  Index first_row_; ///< This counts through all batches.
  Index rows_;
  Index first_group_;
  Index groups_;
  /// Each thread prefetches one element of one side input. This gives the first thread of each input.
  DenseMap<mlir::OpOperand*, int64_t> first_thread_;
  int64_t free_threads_;
  Val held_;
};

} // namespace fhc::cuda
