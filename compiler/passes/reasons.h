// The passes say why they decided as they did, for `fhc explain`, in the attributes `why_apart` and `note`
// of each launch. They do so only in a module that asks for it.
#pragma once

#include "compiler/ir/attributes.h"

namespace fhc {

inline void ask_for_reasons(ModuleOp module) { attrs::explain.mark(module); }
inline bool wants_reasons(Operation* module) { return attrs::explain.is_on(module); }

} // namespace fhc
