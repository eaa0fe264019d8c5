#include "compiler/import/cpp/data_settings.h"

#include "compiler/ir/attributes.h"
#include "compiler/ir/properties.h"
#include "runtime/data/csv.h"
#include "runtime/data/example_data.h"
#include "runtime/data/picture_folder.h"
#include "runtime/data/run_settings.h"
#include "runtime/data/series_layout.h"
#include "runtime/data/table_layout.h"
#include "runtime/support/text_file.h"

namespace fhc {
namespace {

namespace training = fh::training;

training::Options command_options(ModuleOp model, bool trains) {
  std::vector<fh_setting> built;
  // MLIR ends every string with a zero byte.
  for (const auto option : attrs::options.of(model).getAsRange<mlir::ArrayAttr>())
    built.push_back({cast<mlir::StringAttr>(option[0]).data(),
                     option.size() > 1 ? cast<mlir::StringAttr>(option[1]).data() : nullptr});
  return {built, trains};
}

} // namespace

// dsl/fh/train/scaling.h marks such a model by giving this parameter an initial value other than 0.
bool needs_fitted_scaling(ModuleOp model) {
  return llvm::any_of(model.getOps<ParameterOp>(), [](ParameterOp parameter) {
    return parameter.getSymName() == "scaling.past.deviation" &&
           parameter.getCenterAttr().getValueAsDouble() != 0;
  });
}

fh::io::Settings settings_from_data(const ModelOptions& options, const fh::io::Settings& given) {
  if (options.data.empty()) return {};
  if (std::filesystem::is_directory(options.data)) {
    // Classes that are given, or that a checkpoint was trained on, keep their order.
    fh::io::Settings classes;
    if (!given.contains("data.classes.0"))
      for (const auto& [number, name] : llvm::enumerate(training::classes_in(options.data)))
        classes["data.classes." + std::to_string(number)] = name;
    return classes;
  }
  const training::Options settings(given);
  if (training::kind_of(settings, {}) == training::Kind::series) {
    // A series' columns are named in the settings, so the file only shows whether they are named rightly.
    [[maybe_unused]] const fh::io::CsvTable table(fh::io::read_file(options.data), options.data,
                                                  training::SeriesLayout(settings).headings());
    return {};
  }
  return training::describe_table(options.data, settings,
                                  [](const std::string& note) { llvm::errs() << "fhc: " << note << '\n'; });
}

std::optional<DataSettings> data_settings(ModuleOp model) {
  const EntryOp train = entry_with(Role::train, model);
  EntryOp entry = train ? train : entry_with(Role::predict, model);
  if (!entry) return std::nullopt;
  const training::Options options = command_options(model, static_cast<bool>(train));
  std::vector<std::string> inputs;
  for (InputOp input : entry.getOps<InputOp>())
    if (!attrs::optional.is_on(input)) inputs.push_back(input.getName().str());

  DataSettings settings{training::kind_of(options, inputs)};
  settings.accumulates = training::RunSettings(options).accumulate > 1 && train;
  if (training::scaling_mode_of(options) == training::ScalingMode::window && needs_fitted_scaling(model))
    training::refuse_setting("data.scaling", R"(cannot be "window": the model reads fitted statistics, or )"
                                             "forecasts from each step without setting Series::is_causal");
  if (settings.kind == training::Kind::series) {
    settings.layout = training::SeriesLayout(options);
    return settings;
  }
  [[maybe_unused]] const training::Split split(options, settings.kind);
  [[maybe_unused]] const training::ExampleRules rules(options);
  if (settings.kind == training::Kind::table) settings.layout = training::TableLayout(options);
  return settings;
}

} // namespace fhc
