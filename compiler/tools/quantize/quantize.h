#pragma once

#include "compiler/import/cpp/model_options.h"

namespace fhc {

struct QuantizeOptions {
  ModelOptions model; ///< its source may be empty
  std::filesystem::path output;
  std::string type;
  std::string output_type;
  bool includes_vectors = false;
  int threads = 1;
};

/// Throws on bad input, and then leaves no output behind.
void quantize(const QuantizeOptions& options);

} // namespace fhc
