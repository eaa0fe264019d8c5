// The reductions in a GEMM's prologue that give a few numbers for each row, such as the sum of squares of an
// RMS norm. A block computes them once for its rows, rather than again for each chunk of K.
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
  /// This is `read_left`, except that it looks up the reductions that `compute` has stored.
  Val read(const RowBlock& rows, const Index& row, const Index& k, const Lanes& lanes);

private:
  struct Reduction {
    Value value;
    Shape outer; ///< These axes count the rows.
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
  /// During `read`, this holds the block's first row, counted through all batches, and the row that is read.
  std::optional<std::pair<Index, Index>> reading_;
};

} // namespace fhc::cuda
