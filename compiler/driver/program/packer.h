// Packs a model's weights at build time, whatever its target is.
#pragma once

#include "compiler/driver/options.h"
#include "compiler/ir/dialect.h"
#include "runtime/weights/file_guard.h"

#include <filesystem>

namespace fhc {

/// As a program remembers it: absolute, or empty for seeded values.
std::string checkpoint_path(const std::filesystem::path& weights);

/// Writes `packed` for a lowered model, by a program for this machine that has the packers alone.
void pack_here(ModuleOp model, const ModelOptions& options, const std::filesystem::path& packed);
/// The same by the `pack` command of a program that this machine can run.
void run_packer(const std::filesystem::path& program, const ModelOptions& options,
                const std::filesystem::path& packed);

/// Declares the file that one of those two will write.
void declare_packed_output(const std::filesystem::path& packed, fh::host::FileGuard& files);

} // namespace fhc
