#include "compiler/driver/source/model_source.h"

#include "compiler/driver/arguments.h"
#include "compiler/driver/pipeline.h"
#include "compiler/driver/source/depfile.h"
#include "compiler/driver/source/parameters.h"
#include "compiler/driver/source/quantizing.h"
#include "compiler/driver/toolchain.h"
#include "runtime/io/atomic_file.h"
#include "runtime/io/checkpoint.h"
#include "runtime/io/nearest.h"
#include "runtime/quantize/checkpoint_text.h"

namespace fhc {
namespace {

namespace fs = std::filesystem;
namespace io = fh::io;

/// The format is read by dsl/fh/describe.h.
std::string settings_file(const io::Settings& settings, const std::optional<io::Checkpoint>& checkpoint,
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

std::vector<std::string> asked_keys(ModuleOp model) {
  std::vector<std::string> asked;
  for (const StringRef key :
       model->getAttrOfType<mlir::ArrayAttr>("fh.settings").getAsValueRange<mlir::StringAttr>())
    asked.push_back(key.str());
  return asked;
}

/// Notes the settings with which other weights must agree, each as its key and its value if it has one.
void record_conventions(ModuleOp model, const io::Settings& settings,
                        function_ref<bool(const std::string&)> is_binding) {
  mlir::Builder builder(model);
  SmallVector<mlir::Attribute> conventions;
  for (const std::string& key : asked_keys(model)) {
    if (!is_binding(key)) continue;
    const auto given = settings.find(key);
    conventions.push_back(given == settings.end() ? builder.getStrArrayAttr({key})
                                                  : builder.getStrArrayAttr({key, given->second}));
  }
  model->setAttr("fh.conventions", builder.getArrayAttr(conventions));
}

/// Such settings are for the program's commands too, which check them.
bool is_option(const std::string& key) { return key.starts_with("data.") || key.starts_with("train."); }

void record_options(ModuleOp model, const io::Settings& settings) {
  mlir::Builder builder(model);
  SmallVector<mlir::Attribute> options;
  for (const auto& [key, value] : settings)
    if (is_option(key)) options.push_back(builder.getStrArrayAttr({key, value}));
  for (const std::string& key : asked_keys(model))
    if (is_option(key)) options.push_back(builder.getStrArrayAttr({"asked:" + key}));
  model->setAttr("fh.options", builder.getArrayAttr(options));
}

/// A message for each of the keys that the model never asked for.
std::vector<std::string> unread(const io::Settings& given, ModuleOp model) {
  const std::vector<std::string> asked = asked_keys(model);
  std::vector<std::string> messages;
  for (const auto& [key, value] : given)
    if (!is_option(key) && !llvm::is_contained(asked, key))
      messages.push_back("the model has no setting '" + key + "'" + io::suggest(key, asked));
  return messages;
}

/// Names, beside the `inputs` of the C++ compiler, the settings, the weights and fhc with its runtime.
void write_depfile(const ModelOptions& options, const io::Checkpoint* checkpoint,
                   std::vector<fs::path> inputs) {
  if (!options.config.empty()) inputs.push_back(options.config);
  if (checkpoint) llvm::append_range(inputs, checkpoint->files());
  for (; checkpoint != nullptr; checkpoint = checkpoint->base())
    for (const auto& [name, contents] : fh::quantize::text_files_of(*checkpoint))
      if (const std::optional<fs::path> file = checkpoint->side_file(name)) inputs.push_back(*file);
  refuse_to_overwrite(inputs, options.depfile);
  llvm::append_range(inputs, installed_files());
  io::write_file(options.depfile, format_depfile(options.depfile_target, inputs));
}

} // namespace

mlir::OwningOpRef<ModuleOp> load_model(const ModelOptions& options, mlir::MLIRContext& context) {
  std::optional<io::Checkpoint> checkpoint;
  io::Settings settings;
  io::Settings configured;
  io::Settings assigned;
  if (!options.weights.empty()) settings = checkpoint.emplace(options.weights).settings();
  if (!options.config.empty()) {
    configured = io::read_settings(options.config);
    settings = io::read_settings(options.config, settings);
  }
  for (const std::string& assignment : options.assignments) {
    assigned = io::parse_assignment(assignment, assigned);
    settings = io::parse_assignment(assignment, settings);
  }

  const io::MappedFile readable(options.source);
  const WorkDirectory work;
  const std::vector<fs::path> sources =
      compile_model_source(options.source, options.include_folders, work / "describe");
  if (!options.depfile.empty()) write_depfile(options, checkpoint ? &*checkpoint : nullptr, sources);
  PlainTensors plain;
  const auto describe = [&] {
    if (checkpoint) plain = find_plain_tensors(*checkpoint, settings);
    io::write_file(work / "settings", settings_file(settings, checkpoint, plain));
    run(work / "describe", {work / "settings", work / "model.mlir"},
        "the program in " + options.source.string());
    if (!exists(work / "model.mlir"))
      throw std::runtime_error(options.source.string() +
                               " describes no model: its main must return fh::describe(...)");
    return parse_model(std::string(io::as_text(io::MappedFile(work / "model.mlir").bytes())), context);
  };
  mlir::OwningOpRef<ModuleOp> model = describe();
  if (checkpoint && apply_tensor_rules(*model, *checkpoint)) model = describe();

  // A file may serve other readers too, but a flag is meant for this model.
  for (const std::string& message : unread(configured, *model))
    llvm::errs() << "fhc: warning: " << options.config << ": " << message << '\n';
  if (const std::vector<std::string> messages = unread(assigned, *model); !messages.empty())
    throw std::runtime_error(messages.front());
  if (checkpoint) match_parameters(*model, *checkpoint);
  mention_other_formats(*model, settings, plain);
  // What the user overrode is their choice. Without a checkpoint, the file of settings stands for one.
  record_conventions(*model, settings, [&](const std::string& key) {
    return !is_option(key) && !assigned.contains(key) && configured.contains(key) != checkpoint.has_value();
  });
  record_options(*model, settings);
  return model;
}

} // namespace fhc
