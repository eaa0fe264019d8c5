// fhc export
#include "compiler/import/cpp/model_source.h"
#include "compiler/tools/export/tuned_model.h"

#include <iostream>

namespace fhc {

void export_checkpoint(const ExportOptions& options) {
  const bool is_named_gguf = options.output.extension() == ".gguf";
  if (!options.type.empty() && (options.kind != "merged" || !is_named_gguf))
    throw std::runtime_error("--type is for merged weights in a .gguf file");
  if (options.kind == "peft" && (is_named_gguf || options.output.extension() == ".safetensors"))
    throw std::runtime_error("a PEFT adapter is a folder, so the output cannot be named " +
                             options.output.string());
  if (options.kind == "gguf" && options.output.extension() == ".safetensors")
    throw std::runtime_error("a GGUF adapter cannot be named " + options.output.string());

  TunedModel model{options, fh::io::Checkpoint(options.model.weights), {}, {}};
  model.files.writes(options.output);
  declare_inputs(options.model, model.files);
  model.spelling = spelling_of(options.model, model.files);
  model.checkpoint.rename(model.spelling.names);
  if (options.kind == "peft") write_peft_adapter(model);
  if (options.kind == "gguf") write_gguf_adapter(model);
  if (options.kind == "merged") write_merged(model);
  if (std::filesystem::is_regular_file(options.output) || std::filesystem::is_directory(options.output))
    std::cout << "wrote " << options.output.string() << '\n';
}

} // namespace fhc
