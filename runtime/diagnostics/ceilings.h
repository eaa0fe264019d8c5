// The most that this machine can do, against which a kernel's time is judged.
#pragma once

#include <string>

namespace fh::host {

/// Per second, on all the threads together. A multiply-add is two operations.
struct Ceilings {
  double float_operations;
  double int8_operations;
  double bytes_read; ///< from memory, not from a cache
  std::string float_instructions;
  std::string int8_instructions;
};

/// With the instructions that code for these features uses, as fh_model::cpu_features lists them. Takes about
/// a second.
Ceilings measure_ceilings(std::string_view cpu_features, int threads);

} // namespace fh::host
