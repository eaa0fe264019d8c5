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
  std::vector<std::filesystem::path> include_folders;
  std::filesystem::path depfile; ///< gets a rule for Make: `depfile_target` depends on all that is read
  std::filesystem::path depfile_target;
  bool overwrites = false; ///< lets an output replace trained weights
};

/// For --emit static and shared.
struct LibraryOptions {
  std::string name;                 ///< the prefix; if empty, the output's name
  std::vector<std::string> entries; ///< to keep; if empty, all
  bool embeds_weights = false;
  bool has_text = false;
};

struct BuildOptions {
  ModelOptions model;
  std::filesystem::path output;
  std::string target = "native";
  std::string emit = "exe";
  bool allows_tf32 = false;
  LibraryOptions library;
  bool traces = false;
  bool uses_mpi = false;
};

struct QuantizeOptions {
  ModelOptions model; ///< its source may be empty
  std::filesystem::path output;
  std::string type;
  std::string output_type;
  bool includes_vectors = false;
  int threads = 1;
};

/// Each throws on bad input, and then leaves no output behind.
void build(const BuildOptions& options);
void quantize(const QuantizeOptions& options);

} // namespace fhc
