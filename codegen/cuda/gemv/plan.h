// How a matmul of few rows is spread over a GPU. All that counts is how fast the weights stream in, so each
// block that the GPU can hold gets one task: an even share of the pieces of one bundle.
//
// A lane multiplies a unit of k in four adjacent columns at a time, and a warp's turn is some lanes across
// the columns by the others along k. Those columns are a strip. Where a share has too few strips for the
// warps, several split the turns of each. That is fixed here, so the order of a sum is the same in any grid.
#pragma once

#include "codegen/common/contractions.h"
#include "codegen/cuda/gemv/epilogue_graph.h"
#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

/// The right operands of contractions that differ only in their address. They have warps of their own.
struct Stream {
  SmallVector<ContractOp> heroes;
  SmallVector<Value> stored;     ///< the argument that holds each, or none if the elements are computed
  int64_t unit = 1;              ///< elements of k
  int64_t column_bytes = 0;      ///< about, for all heroes
  bool is_along_columns = false; ///< whether columns are adjacent in memory, rather than k
  int64_t across = 1;            ///< lanes
  int64_t k_splits = 1;

  int64_t along() const { return warp_size / across; }
};

struct GemvPlan {
  GemvPlan(KernelOp kernel, const Contractions& matmul, const Target& target);

  struct Part {
    EpilogueGraph epilogue;
    SmallVector<Stream, 1> streams;
    int64_t tasks = 1;    ///< for each block of rows, in the largest grid
    int64_t capacity = 1; ///< the most pieces in a share, in any grid

    int64_t least_tasks() const {
      return std::max<int64_t>(llvm::divideCeilSigned(epilogue.most_groups(), capacity), 1);
    }
    int64_t groups_in_tile() const { return llvm::divideCeilSigned(epilogue.most_groups(), tasks); }
  };

  SmallVector<Part, 0> parts;
  llvm::DenseSet<Value> frozen; ///< the values that depend on no earlier launch
  int64_t rows = 1;             ///< in a block
  bool rows_fit_shared = true;  ///< whether they fit into shared memory
  int64_t warps = 1;
  int64_t resident_blocks = 1;
  int64_t blocks = 1; ///< of the largest grid
};

} // namespace fhc::cuda
