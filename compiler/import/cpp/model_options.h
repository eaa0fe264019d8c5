#pragma once

#include "compiler/import/onnx/forward_entry.h"

#include <filesystem>
#include <string>
#include <vector>

namespace fhc {

/// A model's file, with all that decides its graph.
struct ModelOptions {
  std::filesystem::path source;
  std::filesystem::path weights;
  std::filesystem::path config;
  std::filesystem::path data;           ///< a CSV file, from which a table's columns are taken
  std::vector<std::string> assignments; ///< KEY=VALUE
  std::vector<std::filesystem::path> include_folders;
  fh::onnx::EntryOptions onnx;
  bool has_row_scales = false;
  std::filesystem::path depfile; ///< gets a rule for Make: `depfile_target` depends on all that is read
  std::filesystem::path depfile_target;
  bool overwrites = false; ///< lets an output replace trained weights
};

} // namespace fhc
