// A few passes choose differently for a GPU, on which a launch costs much and needs far more tasks.
#pragma once

#include "compiler/ir/attributes.h"

namespace fhc {

inline void mark_for_gpu(ModuleOp module) { attrs::gpu.mark(module); }

/// Packers run on the host, whatever the target.
inline bool is_for_gpu(Operation* op) {
  auto entry = isa<EntryOp>(op) ? cast<EntryOp>(op) : op->getParentOfType<EntryOp>();
  return attrs::gpu.is_on(op->getParentOfType<ModuleOp>()) && !(entry && entry.getPacker());
}

} // namespace fhc
