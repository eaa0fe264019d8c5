// An ONNX file as a whole model, whose one entry `forward` has the graph's own inputs and outputs.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

namespace fh::onnx {

class OnnxFile;

struct EntryOptions {
  bool empty() const { return bounds.empty() && fixed.empty() && states.empty(); }

  std::map<std::string, std::string> bounds; ///< gives each named dimension MAX, or MIN:MAX
  std::map<std::string, std::string> fixed;  ///< gives an input its numbers, with commas between them
  std::map<std::string, std::string> states; ///< gives an output the input that it is fed back to
};

/// Gives the model in the fh dialect. `settings` is a file in the format that dsl/fh/model/describe.h reads.
std::string describe_file(const OnnxFile& file, const EntryOptions& options,
                          const std::filesystem::path& settings,
                          const std::function<void(const std::string&)>& note);

} // namespace fh::onnx
