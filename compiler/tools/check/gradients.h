// Compares an entry's gradients with central finite differences. Both come from the evaluator, with every
// float as an f64. One difference moves all the variables along a random direction, so a few runs check them
// all.
#pragma once

#include "compiler/tools/check/oracle.h"

namespace fhc::checking {

/// Throws a Failure that names the first wrong gradient, and the rule that is to blame if it is the model's
/// own. Returns a line for the report on each `grad` of the entry.
std::vector<std::string> check_gradients(ModuleOp source, const Call& call, Oracle::Load load);

} // namespace fhc::checking
