// A stable parallel merge sort of each row of a matrix, from its largest key down.
#pragma once

#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

struct Sort {
  Dim rows;
  Dim length;
  int64_t kept; ///< Only so many of a row's largest are wanted.
  DType dtype;
  /// Computes the key of an element, whose number counts through all rows.
  function_ref<Val(Kernel&, const Index& element)> key;
  /// If this is set, it takes what the last merge finds, and nothing is stored. A row must have a bound
  /// over 1.
  function_ref<void(Kernel&, const Index& row, const Index& rank, Val position)> take = nullptr;
};

/// The sorted runs of all rows, in the shape of the input.
struct SortedRuns {
  Workspace keys;
  Workspace positions; ///< This says where in its row each key was.
};

/// Adds the launches of the sort, after which each row is one run.
SortedRuns emit_sort(Launches& launches, const Sort& sort);

/// Counts the sorted keys, among `count` from `first` on, that satisfy `precedes`. `most` bounds `count`, and
/// the key at `first` must exist even if `count` is 0.
Val count_preceding(Kernel& kernel, const Buffer& keys, const Index& first, Val count, int64_t most,
                    function_ref<Val(Val)> precedes);

} // namespace fhc::cuda
