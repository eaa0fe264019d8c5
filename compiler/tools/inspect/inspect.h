// fhc inspect
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace fhc {

struct InspectOptions {
  std::filesystem::path weights;
  std::vector<std::string> filters;
  std::optional<int64_t> row;
  bool json = false;
  bool is_strict = false;
};

/// Prints to stdout, and throws on bad input. False if it is strict and has found a fault.
bool inspect(const InspectOptions& options);

} // namespace fhc
