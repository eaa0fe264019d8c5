// What the command line of fhc asks for.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace fhc {

/// A model's file, with all that decides its graph.
struct ModelOptions {
  std::filesystem::path source;
  std::filesystem::path weights;
  std::filesystem::path config;
  std::vector<std::string> assignments; ///< KEY=VALUE
};

struct BuildOptions {
  ModelOptions model;
  std::filesystem::path output;
  std::string target = "native";
  std::string emit = "exe";
};

/// Throws on bad input, and then leaves no output behind.
void build(const BuildOptions& options);

} // namespace fhc
