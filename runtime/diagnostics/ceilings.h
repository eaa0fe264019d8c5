// The most that this machine can do, against which a kernel's time is judged.
#pragma once

#include <string>

namespace fh::host {

/// Each figure is per second, for all the threads together. A multiply-add is two operations.
struct Ceilings {
  double float_operations;
  double int8_operations;
  double bytes_read; ///< from memory, not from a cache
  std::string float_instructions;
  std::string int8_instructions;
};

/// Measures with the instructions that kernels use on a CPU with these features, which are spelled as in
/// fh_model::cpu_features. It takes about a second.
Ceilings measure_ceilings(std::string_view cpu_features, int threads);

} // namespace fh::host
