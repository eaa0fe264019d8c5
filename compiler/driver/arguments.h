// Checks on what a command line names, which several commands share. Each throws with the cause.
#pragma once

#include "compiler/driver/pipeline.h"

namespace fhc {

/// `allows_tf32` counts only for a GPU.
Target require_target(const std::string& name, bool allows_tf32);

void require_entry(ModuleOp model, const std::string& name);

} // namespace fhc
