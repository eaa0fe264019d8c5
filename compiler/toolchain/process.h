// Runs other programs, and ends a model's own program if it runs away.
#pragma once

#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

namespace fhc {

/// A failure whose cause another program has already put on stderr.
struct AlreadyReported : std::runtime_error {
  AlreadyReported() : std::runtime_error("a step of the build failed") {}
};

/// A model's program is the user's own C++, which may loop forever or allocate without end. So it gets
/// $FHC_MODEL_SECONDS (600) and $FHC_MODEL_MB (half of the machine's memory); 0 turns either limit off.
enum class RunLimits : uint8_t { none, of_model };

/// Runs a program, with no shell between, and throws if it fails. `what` names it in messages.
void run(const std::filesystem::path& program, const std::vector<std::string>& arguments,
         const std::string& what, RunLimits limits = RunLimits::none);

/// Runs a program with its output discarded, and tells whether it ended with 0.
bool succeeds_quietly(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                      RunLimits limits = RunLimits::none);

/// Gives the whole number in an environment variable, or `fallback` if that is unset or empty. Anything else
/// is an error, whose message names the `unit`.
uint64_t number_in_environment(const char* variable, const char* unit, uint64_t fallback);

} // namespace fhc
