// How long a call would take on an H200, by the model of codegen/cuda/cost.h. Nothing here is measured.
#pragma once

#include "codegen/cuda/cost.h"
#include "codegen/cuda/program.h"

namespace fhc::explanation {

struct Estimates {
  /// These times are for one iteration of the loops around a kernel. Kernels that share a launch share its
  /// fixed cost.
  DenseMap<Operation*, double> kernel_seconds = DenseMap<Operation*, double>();
  /// This is the time of the whole call, with all iterations of its loops.
  double seconds = 0;
  int64_t launches = 0;
};

Estimates estimate(EntryOp entry, const cuda::Program& program, cuda::SizeOf size_of);

} // namespace fhc::explanation
