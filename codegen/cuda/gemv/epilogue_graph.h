// Divides a GEMV's columns into the finest column groups that its epilogue allows: no consumer may read
// across groups. Finer groups spread the weights more evenly over the blocks.
//
// compiler/analysis/tiling.h finds groups of adjacent columns, such as heads. But a group's columns need not
// be adjacent. RoPE joins column i of a head only with column i + D / 2, so a group can take a few from each
// half:
//
//     a head of 16 columns:   0 0 0 0 1 1 1 1 0 0 0 0 1 1 1 1      2 interleaved groups, each 2 runs of 4
#pragma once

#include "codegen/common/index.h"
#include "compiler/analysis/tiling.h"

namespace fhc::cuda {

/// Describes how the columns of one value fall into column groups.
struct ColumnGrouping {
  int64_t run_length = 1;  ///< A run has this many adjacent columns.
  int64_t runs = 1;        ///< A group has this many runs.
  int64_t interleaved = 1; ///< The runs of this many groups alternate.

  int64_t width() const { return run_length * runs; }
  /// These convert between a column and its rank, which counts through the first group, then the second, and
  /// so on.
  Index column(const Index& rank) const;
  Index rank(const Index& column) const;
};

/// A connected part of a kernel's epilogue: contractions that some consumer combines, and all that depends on
/// them. The gate and up projections form one, whereas Q, K and V each have their own.
class EpilogueGraph {
public:
  static SmallVector<EpilogueGraph, 0> all_in(KernelOp kernel);

  /// Chooses the narrowest groups whose runs have at least `least` columns. `least` is a multiple of 4.
  void group_columns(int64_t least);

  const ColumnGrouping& grouping_of(Value value) const { return groupings_.at(value); }
  const Tiling& tiling_of(Value value) const { return tilings_.at(value); }
  bool contains(Value value) const { return tilings_.contains(value); }
  const Dim& columns() const { return tiling_of(values.front()).hero_columns; }
  /// Gives the width of a column group of the contractions. The last group may be narrower.
  int64_t width() const { return grouping_of(values.front()).width(); }
  int64_t most_groups() const { return llvm::divideCeilSigned(columns().max(), width()); }

  SmallVector<ContractOp> heroes;
  SmallVector<Value> values; ///< These are in the kernel's order.
  int64_t group_width = 1;

private:
  bool try_grouping(const ColumnGrouping& of_heroes);
  std::optional<int64_t> run_length_after(mlir::OpOperand& operand) const;
  int64_t columns_of(Value value) const;

  Tilings tilings_;
  DenseMap<Value, ColumnGrouping> groupings_;
};

} // namespace fhc::cuda
