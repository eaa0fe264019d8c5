// Joins code with its runtime into a library whose only global symbols have its own prefix.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace fhc::library {

struct Link {
  std::string triple;
  std::string prefix;
  bool is_shared;
  std::vector<std::string> inputs;  ///< objects and archives, of which only what the exports reach is kept
  std::vector<std::string> exports; ///< without the runtime's prefix
  /// Only the text library, which is C++, has this. It is the model's library, which the text library calls.
  std::filesystem::path model_library;
};

/// Leaves intermediate files beside `output`, whose name a shared library remembers.
void link_library(const Link& link, const std::filesystem::path& output);

} // namespace fhc::library
