// What the runtime is told of the layout of the packed weights, so that it can tell which files suit it.
#pragma once

#include "codegen/common/table_writer.h"

namespace fhc::cpu {

/// Gives fh_model::signature.
uint64_t signature_of(ModuleOp model);

/// Gives fh_model::folding. `packers` has the fh_entry of each packer, by its name.
llvm::Constant* describe_folding(TableWriter& tables, ModuleOp model,
                                 const llvm::StringMap<llvm::Constant*>& packers);

} // namespace fhc::cpu
