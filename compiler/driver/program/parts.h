#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// The linker's options that bring in those parts of runtime/cli/parts.h which the model's entries can serve.
std::vector<std::string> part_options(ModuleOp model);

} // namespace fhc
