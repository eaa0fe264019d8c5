// Vertical fusion: dependent kernels run in one launch, in which each block takes its own tile through all of
// them, with only block barriers in between. A persistent loop does the same for all iterations of a loop.
//
//     before:  h = x W1;  y = norm(h) W2      two launches, with h in global memory
//     after:   block i does both for its own rows of x, and keeps its rows of h in shared memory
//
// compiler/analysis/partition.h finds the tiles.
#pragma once

#include "codegen/cuda/kernel.h"
#include "compiler/analysis/partition.h"

namespace fhc::cuda {

struct VerticalFusion {
  /// The job must have a partition.
  VerticalFusion(const Job& job, Partitioner& partitioner);

  /// A buffer whose tile a block keeps in shared memory.
  struct Local {
    fh::Type type;
    int64_t elements; ///< A tile has this many elements, which are adjacent.
    bool is_carried;  ///< If set, the loop carries it, so it is in global memory before and after.
  };

  /// Fusions with equal signatures get the same code.
  std::string signature() const;
  /// Gives the run-time sizes that the fusion needs from outside.
  SmallVector<fh::Symbol> sizes() const;

  const Job& job;
  Partitioner& partitioner;
  Partition partition;
  llvm::MapVector<PlaceAttr, Local> locals;
  llvm::SetVector<PlaceAttr> tensors; ///< These are in global memory, in the order of the frame.
};

/// Emits the fusion, and returns the bytes of shared memory that it takes.
int64_t emit_vertical_fusion(const VerticalFusion& fusion, Builder& code, const Frame& frame);

} // namespace fhc::cuda
