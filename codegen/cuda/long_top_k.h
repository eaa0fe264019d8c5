// Top-k of a few long rows, which the whole GPU shares.
#pragma once

#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

bool has_few_long_rows(TopKOp op);
void emit_long_top_k(Launches& launches, TopKOp op);

} // namespace fhc::cuda
