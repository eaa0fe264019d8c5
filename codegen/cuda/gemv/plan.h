// The plan of a GEMV. Only the rate at which the weights stream in counts, so each block that the GPU can
// hold gets one task: a block tile with an even portion of one epilogue graph's column groups.
//
// A lane multiplies one unit of K in four adjacent columns at a time. In one iteration, `across` lanes of a
// warp lie across the columns, and the others along K. Those columns are a warp tile: with `across` = 8, an
// iteration covers 32 columns by 4 units.
//
// If a block tile has too few warp tiles for its warps, several warps share each by split-K. The plan fixes
// the splits, so the order of a sum is the same in any grid.
#pragma once

#include "codegen/common/contractions.h"
#include "codegen/cuda/gemv/epilogue_graph.h"
#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

/// The right operands of contractions that differ only in their address, and so share code. Each contraction
/// has warps of its own.
struct Stream {
  SmallVector<ContractOp> heroes;
  /// This has the argument that holds each, or is empty if they are computed.
  SmallVector<Value> stored;
  int64_t unit = 1;              ///< A lane takes this many elements of K at a time.
  int64_t column_bytes = 0;      ///< One column of all the heroes has about this many bytes.
  bool is_along_columns = false; ///< If set, neighbours in memory differ in column rather than in k.
  int64_t across = 1;            ///< This many lanes of a warp lie across the columns.
  int64_t k_splits = 1;

  int64_t along() const { return warp_size / across; }
};

struct GemvPlan {
  GemvPlan(KernelOp kernel, const Contractions& matmul, const Target& target);

  struct Part {
    EpilogueGraph epilogue;
    SmallVector<Stream, 1> streams;
    int64_t tasks = 1;    ///< The largest grid has this many for each block of rows.
    int64_t capacity = 1; ///< A block tile has at most this many column groups, in any grid.

    int64_t least_tasks() const {
      return std::max<int64_t>(llvm::divideCeilSigned(epilogue.most_groups(), capacity), 1);
    }
    int64_t groups_in_tile() const { return llvm::divideCeilSigned(epilogue.most_groups(), tasks); }
  };

  SmallVector<Part, 0> parts;
  llvm::DenseSet<Value> frozen; ///< These values depend on no earlier launch.
  int64_t rows = 1;             ///< A block takes this many rows.
  bool rows_fit_shared = true;  ///< If not set, the left operand is computed as it is read.
  int64_t warps = 1;
  int64_t resident_blocks = 1;
  int64_t blocks = 1; ///< The largest grid has this many.
};

} // namespace fhc::cuda
