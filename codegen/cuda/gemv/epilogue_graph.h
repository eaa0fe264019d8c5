// The finest pieces into which the columns of a matmul fall, such that no consumer reaches from one into
// another.
//
// compiler/analysis/tiling.h finds groups of adjacent columns, such as heads. But a piece need not be
// adjacent. RoPE joins column i of a head only with column i + D / 2, so a piece can take a few columns from
// each half:
//
//     a head of 16 columns:   0 0 0 0 1 1 1 1 0 0 0 0 1 1 1 1      2 interleaved, of 2 runs with a grain of 4
#pragma once

#include "codegen/common/index.h"
#include "compiler/analysis/tiling.h"

namespace fhc::cuda {

/// How the columns of one value fall into pieces.
struct ColumnGrouping {
  int64_t run_length = 1;  ///< adjacent columns
  int64_t runs = 1;        ///< of them in a piece
  int64_t interleaved = 1; ///< pieces whose runs take turns

  int64_t width() const { return run_length * runs; }
  /// Between a column and its rank, which counts through the first piece, then the second, and so on.
  Index column(const Index& rank) const;
  Index rank(const Index& column) const;
};

/// Contractions that some consumer combines, and all that depends on them.
class EpilogueGraph {
public:
  static SmallVector<EpilogueGraph, 0> all_in(KernelOp kernel);

  /// Into the narrowest pieces that have runs of `least` columns or more, which is a multiple of 4.
  void group_columns(int64_t least);

  const ColumnGrouping& grouping_of(Value value) const { return groupings_.at(value); }
  const Tiling& tiling_of(Value value) const { return tilings_.at(value); }
  bool contains(Value value) const { return tilings_.contains(value); }
  const Dim& columns() const { return tiling_of(values.front()).hero_columns; }
  /// A piece of the contractions, of which the last may be cut short.
  int64_t width() const { return grouping_of(values.front()).width(); }
  int64_t most_groups() const { return llvm::divideCeilSigned(columns().max(), width()); }

  SmallVector<ContractOp> heroes;
  SmallVector<Value> values; ///< in the kernel's order
  int64_t group_width = 1;

private:
  bool try_grouping(const ColumnGrouping& of_heroes);
  std::optional<int64_t> run_length_after(mlir::OpOperand& operand) const;
  int64_t columns_of(Value value) const;

  Tilings tilings_;
  DenseMap<Value, ColumnGrouping> groupings_;
};

} // namespace fhc::cuda
