// fhc build --emit static and shared. docs/libraries.md describes what they write.
#pragma once

#include "compiler/driver/build_steps.h"

namespace fhc::library {

void build_library(Build& build);

} // namespace fhc::library
