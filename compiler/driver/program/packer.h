// Packs a model's weights at build time, whatever its target is.
#pragma once

#include "compiler/ir/dialect.h"

#include <filesystem>

namespace fhc {

/// As a program remembers it: absolute, or empty for seeded values.
std::string checkpoint_path(const std::filesystem::path& weights);

/// Writes `packed` for a lowered model, by a program for this machine that has the packers alone.
void pack_here(ModuleOp model, const std::filesystem::path& weights, const std::filesystem::path& packed);

} // namespace fhc
