// The interpreter's counters, for C++ tests that also run on a real GPU.
#pragma once

#include "tests/ptxsim/ptxsim.h"
#include "tests/support/catch.h"

#include <dlfcn.h>
#include <optional>

namespace fh::test {

/// Gives the counts since the last call, or nothing if the driver is a real one.
inline std::optional<PtxsimCounters> take_counters() {
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* const get = dlsym(driver, "ptxsimGetCounters");
  if (get == nullptr) {
    WARN("SKIPPED: only the interpreter counts launches and bank conflicts");
    return std::nullopt;
  }
  PtxsimCounters counters{};
  reinterpret_cast<decltype(&ptxsimGetCounters)>(get)(nullptr, &counters);
  reinterpret_cast<decltype(&ptxsimResetCounters)>(dlsym(driver, "ptxsimResetCounters"))();
  return counters;
}

inline void check_for_bank_conflicts() {
  if (const std::optional<PtxsimCounters> counters = take_counters()) CHECK(counters->bank_conflicts == 0);
}

} // namespace fh::test
