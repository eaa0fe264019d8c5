// The reductions among a left operand's producers that give a few numbers for each row, such as a norm's. A
// block computes them once for its rows, and not again for each chunk of k.
#pragma once

#include "codegen/cuda/gemm/blocking.h"

namespace fhc::cuda {

class RowReductions {
public:
  RowReductions(Kernel& kernel, const Contractions& matmul, int64_t block_rows);
  RowReductions(const RowReductions&) = delete;
  RowReductions& operator=(const RowReductions&) = delete;

  static int64_t shared_bytes(const Contractions& matmul, int64_t block_rows);

  void compute(const RowBlock& rows);
  /// As `read_left`, but looking up what `compute` has stored.
  Val read(const RowBlock& rows, const Index& row, const Index& k, const Lanes& lanes);

private:
  struct Reduction {
    Value value;
    Shape outer; ///< the axes that count the rows
    Shape inner;
    int64_t in_row;
    Buffer stored = {};
  };

  static SmallVector<Reduction> find(const Contractions& matmul);
  Index first_row(const RowBlock& rows) const;
  Val look_up(const Reduction& reduction, ArrayRef<Index> coordinates, const Lanes& lanes) const;

  Kernel& kernel_;
  const Contractions& matmul_;
  int64_t block_rows_;
  SmallVector<Reduction> reductions_;
  /// During `read`: the block's first row through all batches, and the row that is read.
  std::optional<std::pair<Index, Index>> reading_;
};

} // namespace fhc::cuda
