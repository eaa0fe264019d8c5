// A few passes choose differently for a GPU, on which a launch costs much and needs far more tasks.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

inline void mark_for_gpu(ModuleOp module) {
  module->setAttr("fh.gpu", mlir::UnitAttr::get(module.getContext()));
}
inline bool is_for_gpu(Operation* op) { return op->getParentOfType<ModuleOp>()->hasAttr("fh.gpu"); }

} // namespace fhc
