// fhc explain
#pragma once

#include "compiler/import/cpp/model_options.h"

#include <map>
#include <optional>

namespace fhc {

struct ExplainOptions {
  ModelOptions model;
  std::string target = "native";
  bool allows_tf32 = false;
  std::optional<std::string> entry;
  std::map<std::string, int64_t> sizes;
  std::filesystem::path html;
  bool json = false;
};

/// Prints the text, or the JSON; or else writes the page. Throws on bad input.
void explain(const ExplainOptions& options);

} // namespace fhc
