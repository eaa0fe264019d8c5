// The rows of fh_model::settings, as a module keeps them until its tables are written.
#pragma once

#include "compiler/ir/dialect.h"
#include "runtime/core/model.h"

namespace fhc {

/// Copies the rows' strings.
void set_built_settings(ModuleOp model, ArrayRef<fh_built_setting> settings);
/// The strings live as long as the module's context.
std::vector<fh_built_setting> built_settings(ModuleOp model);

} // namespace fhc
