// Compiles a model with the real pipeline, and loads it into this process.
#pragma once

#include "runtime/core/model.h"

#include <memory>
#include <string>
#include <vector>

namespace fh::test {

/// The values of --target for a CPU, or else those between the commas of $FHC_TARGET. Those that this machine
/// cannot run are emulated.
std::vector<std::string> all_targets();
/// Gives only the targets that this machine can run itself, or else those of $FHC_TARGET.
std::vector<std::string> runnable_targets();
/// Stands for `--target cuda:sm_80 --tf32`.
inline constexpr const char* tf32_target = "cuda:sm_80+tf32";

/// Picks a target by a hash of a case's name, so that a new case moves no other. Each `offset` gives the
/// next.
std::string target_for(const std::string& name, const std::vector<std::string>& targets, size_t offset = 0);

/// `text` is a module in the fh dialect. The code lasts as long as the result. Any PTX is also saved in
/// $FHC_PTX_FOLDER. Beside the values of --target, "x86-64/x86-64-v4" stands for one instruction set of a
/// target that has several, "aarch64@cortex-a76" runs on that processor of qemu's, and
/// "x86-64-v3+vnni on x86-64-v4" is emulated as on a machine that has only the second. With
/// $FHC_GUARD_ARENA, the buffers of a model for the CPU lie between guard zones.
std::shared_ptr<const fh_model> compile_and_load(const std::string& text, const std::string& target);

} // namespace fh::test
