// A cross-entropy divides by the number of labels that it does not ignore. So the loss of many rows is not
// the mean of the losses of their parts, be those the batches of a validation or the shares of MPI ranks.
//
// It becomes one if each part divides by the whole's count per row, times its own rows. Take two parts of
// 2 rows, with the sums 3 and 8 over 1 and 4 labels. The mean of 3 / 2.5 and 8 / 2.5 is 11 / 5.
#pragma once

#include "compiler/ir/build.h"

#include <mlir/IR/IRMapping.h>

namespace fhc {

/// Gives the results of the entry's own ops that depend on its inputs.
llvm::DenseSet<Value> values_that_see_data(EntryOp entry);

/// The counts of labels in an entry whose first input has the rows along its first axis.
class LabelCounts {
public:
  explicit LabelCounts(EntryOp entry);

  bool empty() const { return counts_.empty(); }

  /// Adds an entry with the same inputs, which gives each count per row as an f64.
  void add_counting_entry(StringRef name) const;

  /// Begins a copy of the entry at the builder's place. It adds an input for each count per row, and maps the
  /// count to what stands in for it.
  void take_as_inputs(OpBuilder& builder, mlir::IRMapping& copies) const;

private:
  Value rows(GraphBuilder& graph) const;

  EntryOp entry_;
  Dim rows_;
  SmallVector<Value> counts_;
};

/// If the entry `evaluate` counts labels, adds the two entries with which `train` takes its loss over many
/// batches. runtime/session/tables.h names them.
void add_counted_evaluation(ModuleOp module);

} // namespace fhc
