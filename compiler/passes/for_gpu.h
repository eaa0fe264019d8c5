// A few passes choose differently for a GPU, on which a launch costs much and needs far more tasks.
#pragma once

#include "compiler/ir/attributes.h"

namespace fhc {

inline void mark_for_gpu(ModuleOp module) { attrs::gpu.mark(module); }
inline bool is_for_gpu(Operation* op) { return attrs::gpu.is_on(op->getParentOfType<ModuleOp>()); }

} // namespace fhc
