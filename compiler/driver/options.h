// What the command line of `fhc build` asks for.
#pragma once

#include "compiler/import/cpp/model_options.h"

namespace fhc {

/// For --emit static and shared.
struct LibraryOptions {
  std::string name;                 ///< the prefix; if empty, the output's name
  std::vector<std::string> entries; ///< to keep; if empty, all
  bool embeds_weights = false;
  bool has_text = false;
  bool keeps_optional_inputs = false;
};

struct BuildOptions {
  ModelOptions model;
  std::filesystem::path output;
  std::string target = "native";
  std::string emit = "exe";
  bool allows_tf32 = false;
  int64_t slots = 1;
  LibraryOptions library;
  bool traces = false;
  bool uses_mpi = false;
  bool times_passes = false;
  std::vector<std::string> printed_passes;
};

/// Throws on bad input, and then leaves no output behind.
void build(const BuildOptions& options);

} // namespace fhc
