#include "compiler/tools/quantize/gguf_contents.h"

#include "compiler/import/cpp/model_source.h"
#include "compiler/ir/parse.h"
#include "fh/formats/formats.h"
#include "runtime/quantize/checkpoint_text.h"

#include <iostream>

namespace fhc {

namespace io = fh::io;

GgufSpelling spelling_of(const ModelOptions& options, fh::host::FileGuard& files) {
  const std::unique_ptr<mlir::MLIRContext> context = make_context();
  return gguf_spelling(*load_model(options, *context, files));
}

fh::quantize::GgufContents as_spelled(io::Checkpoint& checkpoint, const GgufSpelling& spelling) {
  checkpoint.rename(spelling.names);
  fh::quantize::GgufContents contents{spelling.metadata};
  for (const auto& [own_name, in_file] : spelling.names.in_gguf) {
    if (checkpoint.lacks_adapter(own_name))
      throw std::runtime_error("the model has the adapter '" + own_name + "', which GGUF has no place for");
    io::TensorView tensor = *checkpoint.find(own_name);
    tensor.name = in_file.name;
    contents.tensors.push_back({tensor, in_file.paired_rows, [&checkpoint, own = checkpoint.find(own_name)] {
                                  return checkpoint.read(*own);
                                }});
    if (tensor.name != fh::quantize::gguf_embedding) continue;
    const fh::quantize::TextFiles files = fh::quantize::text_files_of(checkpoint);
    contents.metadata.merge(fh::quantize::gguf_vocabulary_of(files, tensor.shape.at(0), checkpoint.path()));
    if (!files.contains("tokenizer.json") && !files.contains(io::gguf_vocabulary_file))
      std::cerr << "fhc: warning: " << checkpoint.path().string()
                << " has no tokenizer.json, so the file gets no vocabulary\n";
  }
  for (const auto& [name, values] : spelling.supplied)
    contents.tensors.push_back({{name, "f32", {std::ssize(values)}, std::as_bytes(std::span(values))}});
  return contents;
}

fh::Format output_format_for(const fh::Format& format) {
  return format.codes.width() < 6 ? fh::formats::q6_k() : format;
}

} // namespace fhc
