// How a view's operand is indexed. For `slice(x, axis 1, start 3, step 2)` of a matrix, the map has two
// rules: operand[0] = result[0], and operand[1] = 3 + 2 result[1].
#pragma once

#include <fh/core/rules.h>

#include <llvm/ADT/SmallVector.h>

namespace fhc {

/// Sets the position along some axes of the operand to `start` plus the sum of the terms. Several axes, here
/// or in a term, count as one in row-major order, which is how a reshape merges and splits them.
struct IndexRule {
  /// The position along these axes of the result, times `step`.
  struct Term {
    fh::Axes result_axes;
    int64_t step = 1;
  };

  fh::Axes operand_axes;
  llvm::SmallVector<Term, 2> terms;
  fh::Dim start = 0;
};

using IndexMap = llvm::SmallVector<IndexRule, 0>;

} // namespace fhc
