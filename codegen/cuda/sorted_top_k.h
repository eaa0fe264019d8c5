// Top-k for a large k, by a parallel merge sort.
#pragma once

#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

void emit_sorted_top_k(Launches& launches, TopKOp op);

} // namespace fhc::cuda
