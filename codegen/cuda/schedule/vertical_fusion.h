// A job that blocks take piece by piece: a chain of small kernels, or a loop with all its turns.
#pragma once

#include "codegen/cuda/kernel.h"
#include "compiler/analysis/partition.h"

namespace fhc::cuda {

struct VerticalFusion {
  /// The job must have a division.
  VerticalFusion(const Job& job, Partitioner& partitioner);

  /// A buffer whose piece a block keeps in shared memory.
  struct Local {
    fh::Type type;
    int64_t elements; ///< of a piece, in which they are adjacent
    bool is_carried;  ///< by the job's loop, so that it has a value in global memory before and after
  };

  /// Equal for chains that get the same code.
  std::string signature() const;
  /// Those that it needs from outside.
  SmallVector<fh::Symbol> sizes() const;

  const Job& job;
  Partitioner& partitioner;
  Partition partition;
  llvm::MapVector<PlaceAttr, Local> locals;
  llvm::SetVector<PlaceAttr> tensors; ///< in global memory, as its frame lists them
};

/// Gives the shared memory that it takes.
int64_t emit_vertical_fusion(const VerticalFusion& fusion, Builder& code, const Frame& frame);

} // namespace fhc::cuda
