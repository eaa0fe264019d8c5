// fhc build --emit static and shared. docs/embedding.md describes what they write.
#pragma once

#include "compiler/driver/options.h"
#include "compiler/driver/pipeline.h"

namespace fhc::library {

void build_library(const BuildOptions& options, const Target& target);

} // namespace fhc::library
