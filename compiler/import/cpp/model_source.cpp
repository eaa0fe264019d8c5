#include "compiler/import/cpp/model_source.h"

#include "compiler/import/cpp/build_settings.h"
#include "compiler/import/cpp/data_settings.h"
#include "compiler/import/cpp/describer.h"
#include "compiler/import/cpp/families.h"
#include "compiler/import/cpp/parameters.h"
#include "compiler/import/cpp/quantizing.h"
#include "compiler/ir/parse.h"
#include "compiler/passes/passes.h"
#include "compiler/toolchain/depfile.h"
#include "compiler/toolchain/toolchain.h"
#include "runtime/checkpoints/checkpoint.h"
#include "runtime/quantize/checkpoint_text.h"
#include "runtime/support/atomic_file.h"

namespace fhc {
namespace {

namespace fs = std::filesystem;
namespace io = fh::io;

/// The format is read by dsl/fh/model/describe.h.
std::string settings_file(const io::Settings& settings, const io::Checkpoint* checkpoint,
                          const PlainTensors& plain) {
  std::string records;
  const auto add = [&](std::string_view kind, const std::string& key, const std::string& value) {
    if ((key + value).find('\0') != std::string::npos)
      throw std::runtime_error("the " + std::string(kind) + " '" + key.substr(0, key.find('\0')) +
                               "' holds a zero byte");
    records += std::string(kind) + '\0' + key + '\0' + value + '\0';
  };
  for (const auto& [key, value] : settings) add("setting", key, value);
  if (checkpoint)
    for (const io::TensorView& tensor : checkpoint->tensors()) add("tensor", tensor.name, tensor.type);
  if (checkpoint)
    for (const std::string& name : checkpoint->untied()) add("untied", name, "");
  for (const auto& [name, reason] : plain) add("plain", name, "");
  return records;
}

/// Names, beside the `inputs` of the C++ compiler, the settings, the weights and fhc with its runtime.
void write_depfile(const ModelOptions& options, const io::Checkpoint* checkpoint,
                   std::vector<fs::path> inputs) {
  if (!options.config.empty()) inputs.push_back(options.config);
  if (!options.data.empty()) inputs.push_back(options.data);
  if (options.source.parent_path() == family_table().parent_path()) inputs.push_back(family_table());
  if (checkpoint) llvm::append_range(inputs, checkpoint->files());
  for (; checkpoint != nullptr; checkpoint = checkpoint->base())
    for (const auto& [name, contents] : fh::quantize::text_files_of(*checkpoint))
      if (const std::optional<fs::path> file = checkpoint->side_file(name)) inputs.push_back(*file);
  llvm::append_range(inputs, installed_files());
  io::write_file(options.depfile, format_depfile(options.depfile_target, inputs));
}

mlir::OwningOpRef<ModuleOp> import_onnx(const ModelOptions& options, io::Checkpoint& checkpoint,
                                        const BuildSettings& settings, mlir::MLIRContext& context,
                                        fh::host::FileGuard& files) {
  const fh::onnx::OnnxFile file(options.source);
  for (const fs::path& part : file.files()) files.reads(part);
  files.check();
  if (!options.depfile.empty()) write_depfile(options, &checkpoint, file.files());
  const PlainTensors plain = find_plain_tensors(checkpoint, settings.values());
  const WorkDirectory work;
  const std::string graph = fh::onnx::describe_file(
      file, options.onnx, work.write("settings", settings_file(settings.values(), &checkpoint, plain)),
      [](const std::string& note) { llvm::errs() << "fhc: note: " << note << '\n'; });
  mlir::OwningOpRef<ModuleOp> model = parse_model(graph, context);
  settings.check_keys(*model);
  settings.record(*model, graph, [](const io::Settings&) { return std::optional<std::string>(); });
  match_parameters(*model, checkpoint);
  mention_other_formats(*model, settings.values(), plain);
  return model;
}

mlir::OwningOpRef<ModuleOp> read_graph(const ModelOptions& options, mlir::MLIRContext& context,
                                       fh::host::FileGuard& files, CallStackReader read_call_stacks) {
  std::optional<io::Checkpoint> checkpoint;
  if (!options.weights.empty()) checkpoint.emplace(options.weights);
  const io::Checkpoint* weights = checkpoint ? &*checkpoint : nullptr;
  const BuildSettings settings(options, weights);
  if (checkpoint && fh::onnx::OnnxFile::recognises(options.source))
    return import_onnx(options, *checkpoint, settings, context, files);
  if (!options.onnx.empty()) throw std::runtime_error("--dim, --fix and --state are for an ONNX file");

  Cache cache;
  const Describer describer(options, cache);
  for (const fs::path& source : describer.sources()) files.reads(source);
  files.check();
  if (!options.depfile.empty()) write_depfile(options, weights, describer.sources());

  PlainTensors plain;
  std::string given;
  std::string graph;
  const auto describe = [&] {
    if (checkpoint) plain = find_plain_tensors(*checkpoint, settings.values());
    given = settings_file(settings.values(), weights, plain);
    graph = describer.describe(given);
    return parse_model(graph, context);
  };
  mlir::OwningOpRef<ModuleOp> model = describe();
  if (checkpoint && apply_tensor_rules(*model, *checkpoint)) model = describe();
  // The call stacks come from a separate run, because their addresses differ between runs, and `graph` must
  // be comparable with other graphs.
  if (read_call_stacks)
    read_call_stacks(*parse_model(describer.describe(given, true), context), describer.program());

  settings.check_keys(*model);
  // The model's program always runs once, since it may read files that the cache does not know of. But if it
  // gave the same graph before, the results of its trials (see build_settings.cpp) are reused.
  const CacheKey trials = CacheKey("trial").add_contents(describer.program()).add(graph);
  settings.record(*model, graph, [&](const io::Settings& changed) -> std::optional<std::string> {
    const std::string tried = settings_file(changed, weights, plain);
    const Cache::Entry other = cache.get(CacheKey(trials).add(tried), [&] {
      return Cache::Entry{describer.try_describe(tried).value_or("")};
    });
    return other.front().empty() ? std::nullopt : std::optional(other.front());
  });
  data_settings(*model); // This throws for settings of the data that cannot work.
  if (checkpoint) match_parameters(*model, *checkpoint);
  mention_other_formats(*model, settings.values(), plain);
  return model;
}

} // namespace

void declare_inputs(const ModelOptions& options, fh::host::FileGuard& files) {
  if (options.overwrites) files.allow_overwriting();
  files.reads(options.source);
  files.reads(family_table());
  files.reads(options.config);
  files.reads(options.data);
  files.reads_weights(options.weights);
  for (const fs::path& file : installed_files()) files.reads(file);
  files.writes(options.depfile);
  files.check();
}

mlir::OwningOpRef<ModuleOp> load_model(const ModelOptions& options, mlir::MLIRContext& context,
                                       fh::host::FileGuard& files, CallStackReader read_call_stacks) {
  mlir::OwningOpRef<ModuleOp> model = read_graph(options, context, files, read_call_stacks);
  if (options.has_row_scales && scale_rows(*model) == 0)
    throw std::runtime_error(
        "--row-scales needs matrices in one of the int8 types, such as --quantize int8 gives");
  return model;
}

} // namespace fhc
