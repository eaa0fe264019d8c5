// Finds a kernel that does not compute its ops. More outputs would change what is fused, and with that the
// fault. So the kernels stay as they are, and each launch is made by itself, on the results of those before.
#pragma once

#include "compiler/tools/check/program.h"

namespace fhc::checking {

/// Notes in each op's location the first named value or result that it goes into, for `check_kernels` to
/// tell.
void locate_names(ModuleOp source);

/// Throws a Failure at the first launch that differs from the evaluator. Returns how many there were.
int64_t check_kernels(const Program& program, const Call& call);

} // namespace fhc::checking
