// Packing the weights for a build. A program's own `pack` command does it.
#pragma once

#include "compiler/driver/build_steps.h"
#include "runtime/weights/file_guard.h"

namespace fhc {

/// Gives the checkpoint's path as a model's tables record it: absolute, or empty if there is none.
std::string checkpoint_path(const std::filesystem::path& weights);

void declare_packed_output(const std::filesystem::path& packed, fh::host::FileGuard& files);

/// A hash of all in a lowered model that decides what its packed file holds.
std::string packing_of(ModuleOp model);

/// Runs the `pack` of the program that `packer` gives, unless an earlier build has left in `packed` just what
/// that would write.
void pack(Build& build, const std::string& packing, const std::filesystem::path& packed,
          function_ref<std::filesystem::path()> packer);

/// Packs with a program that has only the packers and is built for this machine, so it works for any target.
void pack_here(Build& build, ModuleOp model, const std::filesystem::path& packed);

} // namespace fhc
