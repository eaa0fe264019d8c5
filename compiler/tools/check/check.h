// fhc check; docs/debugging.md describes it.
#pragma once

#include "compiler/import/cpp/model_options.h"

#include <map>
#include <optional>

namespace fhc {

struct CheckOptions {
  ModelOptions model;
  std::string target = "native";
  bool allows_tf32 = false;
  std::string entry; ///< empty for all
  std::filesystem::path inputs;
  std::map<std::string, int64_t> sizes;
  std::string against; ///< a target or a file; empty for the evaluator
  std::optional<double> tolerance;
  bool allows_zeros = false;
  bool allows_infinities = false;
  bool checks_kernels = false;
  bool skips_gradients = false;
  bool traces = false;
  std::filesystem::path trace_file;
};

/// Reports on stdout, and returns whether all is well. Throws on bad input.
bool check(const CheckOptions& options);

} // namespace fhc
