// fhc quantize
#include "compiler/tools/quantize/quantize.h"

#include "compiler/import/cpp/families.h"
#include "compiler/import/cpp/model_source.h"
#include "compiler/tools/quantize/gguf_contents.h"
#include "fh/formats/formats.h"
#include "runtime/quantize/checkpoint_text.h"
#include "runtime/quantize/gguf_file.h"
#include "runtime/quantize/int8_file.h"

#include <iostream>

namespace fhc {
namespace {

namespace fs = std::filesystem;
namespace io = fh::io;
using fh::quantize::GgufContents;
using fh::quantize::Outcome;

void require_floats(const io::Checkpoint& checkpoint) {
  if (const io::Checkpoint* base = checkpoint.base())
    throw std::runtime_error(checkpoint.path().string() + " holds only what was trained on top of " +
                             base->path().string() + "; quantize that, or use `fhc build --quantize`");
  for (const io::TensorView& tensor : checkpoint.tensors())
    if (fh::formats::named(tensor.type) != nullptr)
      throw std::runtime_error(checkpoint.path().string() + ": tensor '" + tensor.name + "' is " +
                               tensor.type + " already; quantize the floats that it came from");
}

void require_fitting_name(const QuantizeOptions& options, bool is_gguf) {
  if (options.output.extension() == (is_gguf ? ".safetensors" : ".gguf"))
    throw std::runtime_error(options.type + " is saved as " + (is_gguf ? "GGUF" : "safetensors") +
                             ", so the output cannot be named " + options.output.string());
}

std::vector<Outcome> write_int8(const QuantizeOptions& options, const io::Checkpoint& checkpoint,
                                const fh::Format& format) {
  if (checkpoint.gguf_metadata() != nullptr)
    throw std::runtime_error(options.type +
                             " is saved as safetensors, which has no place for the metadata of " +
                             checkpoint.path().string() + "; use q8_0");
  if (!options.output_type.empty()) throw std::runtime_error("--output-type is only for GGUF's types");
  if (checkpoint.has_doubtful_config())
    throw std::runtime_error(
        "the config.json beside " + checkpoint.path().string() +
        " names no model_type, so it may not be the model's; move it away, or add that key "
        "to have it copied into the output");
  return fh::quantize::write_int8_file(options.output, checkpoint, format,
                                       {options.includes_vectors, options.threads});
}

/// Keeps the checkpoint's own names. That suits a GGUF file, or tensors that come with no configuration and
/// no tokenizer.
GgufContents as_it_is(const io::Checkpoint& checkpoint) {
  GgufContents contents;
  if (const io::GgufMetadata* metadata = checkpoint.gguf_metadata()) contents.metadata = *metadata;
  for (const auto& [key, value] : io::metadata_of_copy(checkpoint))
    if (key.starts_with("fhc.")) contents.metadata.insert_or_assign(key, io::GgufValue::of_string(value));
  for (const io::TensorView& tensor : checkpoint.tensors())
    if (!tensor.name.starts_with(io::trained::prefix))
      contents.tensors.push_back({tensor, 0, [&] { return checkpoint.read(tensor); }});
  return contents;
}

std::vector<Outcome> write_gguf(const QuantizeOptions& options, io::Checkpoint& checkpoint,
                                const fh::Format& format, fh::host::FileGuard& files) {
  if (options.includes_vectors) throw std::runtime_error("--vectors is only for INT8; GGUF has them in f32");
  const fh::Format output =
      options.output_type.empty() ? output_format_for(format) : *fh::formats::named(options.output_type);
  const bool asks_model = checkpoint.gguf_metadata() == nullptr &&
                          (!options.model.source.empty() || !fh::quantize::text_files_of(checkpoint).empty());
  ModelOptions model = options.model;
  if (asks_model && model.source.empty()) model.source = choose_source(model, checkpoint);
  const GgufSpelling spelling = asks_model ? spelling_of(model, files) : GgufSpelling();
  if (asks_model && spelling.metadata.empty())
    throw std::runtime_error(
        model.source.string() +
        " does not say how GGUF spells it; save it as int8, or use `fhc build --quantize`");
  return fh::quantize::write_gguf_file(options.output,
                                       asks_model ? as_spelled(checkpoint, spelling) : as_it_is(checkpoint),
                                       checkpoint, {format, output, options.threads});
}

} // namespace

void quantize(const QuantizeOptions& options) {
  const fh::Format& format = *fh::formats::named(options.type);
  const bool is_gguf = io::gguf_type_id(options.type).has_value();
  io::Checkpoint checkpoint(options.model.weights);
  fh::host::FileGuard files;
  files.writes(options.output, FH_HOLDS_QUANTIZED);
  declare_inputs(options.model, files);
  require_fitting_name(options, is_gguf);
  require_floats(checkpoint);

  const std::vector<Outcome> outcomes =
      is_gguf ? write_gguf(options, checkpoint, format, files) : write_int8(options, checkpoint, format);
  const std::string summary = fh::quantize::summary_of(outcomes);
  std::cout << fh::quantize::table_of(outcomes) << (summary.empty() ? "no tensor was quantized" : summary)
            << '\n';
  if (!fs::is_regular_file(options.output)) return;
  uintmax_t before = 0;
  for (const fs::path& file : checkpoint.files()) before += fs::file_size(file);
  std::cout << "wrote " << options.output.string() << ", "
            << fh::quantize::sizes_text(before, fs::file_size(options.output)) << '\n';
}

} // namespace fhc
