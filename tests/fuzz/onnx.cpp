// An ONNX file and its external data: its weights, and its graph through the importer.
#include "compiler/import/onnx/forward_entry.h"
#include "tests/fuzz/checkpoint_checks.h"
#include "tests/fuzz/target.h"

void fh::fuzz::exercise(std::string_view input) {
  const std::vector<std::string_view> parts = parts_of(input, 2);
  scratch_file("data", parts[1]);
  const std::filesystem::path path = scratch_file("model.onnx", parts[0]);
  read_all_of(io::Checkpoint(path));

  const onnx::OnnxFile file(path);
  onnx::EntryOptions options;
  for (const onnx::ValueInfoProto& value : file.model().graph.inputs)
    for (const auto& extent : value.shape.value_or(std::vector<onnx::ValueInfoProto::Extent>()))
      if (extent.value < 0 && !extent.name.empty()) options.bounds[extent.name] = "5";
  onnx::describe_file(file, options, scratch_file("settings", ""), [](const std::string&) {});
}
