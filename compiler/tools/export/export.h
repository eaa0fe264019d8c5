#pragma once

#include "compiler/import/cpp/model_options.h"

namespace fhc {

struct ExportOptions {
  ModelOptions model; ///< Its weights are what is exported.
  std::filesystem::path output;
  std::string kind; ///< "peft", "gguf" or "merged"
  std::string type; ///< of a merged GGUF file's matrices; empty for the usual one
  int threads = 1;
};

/// Throws on bad input, and then leaves no output behind.
void export_checkpoint(const ExportOptions& options);

} // namespace fhc
