#include "runtime/train/identity.h"

#include "runtime/settings/command_settings.h"
#include "runtime/weights/built_settings.h"

#include <utility>

namespace fh::training {
namespace {

using namespace host;

constexpr const char* model_key = "fhc.model";
constexpr const char* data_key = "fhc.data";

Hash structure_of(const fh_model& model) {
  Hash structure;
  for (const fh_parameter& parameter : parameters_of(model))
    structure.add(parameter.tensor.name).add(type_text(parameter.tensor));
  for (const fh_variable& variable : variables_of(model))
    if (is_trained(variable) || is_optimizer_state(variable))
      structure.add(variable.tensor.name).add(type_text(variable.tensor));
  return structure;
}

/// Version 1 of the format also hashed the model's settings, which came from the starting checkpoint or else
/// from --config, so both are tried. If the file carries that checkpoint's settings, they have already been
/// compared by name, and the hash need not match.
bool is_of_version_1_model(const io::Checkpoint& checkpoint, const fh_model& model, const std::string& hash) {
  const auto matches = [&](fh_setting_source source) {
    Hash structure = structure_of(model);
    for (const fh_built_setting& setting : settings_of(model))
      if (setting.source == source && !io::is_command_setting(setting.name))
        structure.add(setting.name).add(setting.value);
    return structure.text() == hash;
  };
  return matches(FH_FROM_CONFIG) || matches(FH_FROM_CHECKPOINT) || !checkpoint.settings().empty();
}

/// Describes the first setting of the run, such as train.seed, that differs from the saved one. Such a
/// setting leaves the model as it is, but a resumed run would no longer match an unbroken one.
std::string find_changed_option(const io::Settings& saved, const fh_model& model, const Options& options) {
  io::Settings built = settings_to_record(settings_of(model));
  options.record_changes(built);
  const auto value_in = [&](const io::Settings& settings, const std::string& key) {
    const fh_built_setting* setting = find_named(settings_of(model), key);
    const char* fallback = setting != nullptr && setting->fallback != nullptr ? setting->fallback : "nothing";
    return io::canonical_number(settings.contains(key) ? settings.at(key) : fallback);
  };
  for (const io::Settings* side : {&saved, &std::as_const(built)})
    for (const auto& [key, value] : *side)
      if (io::is_command_setting(key) && !io::lies_under_any(key, io::data_layout_keys) &&
          !options.may_differ_on_resume(key) && value_in(saved, key) != value_in(built, key))
        return "was trained with " + key + " = " + value_in(saved, key) + ", and this run has " +
               value_in(built, key);
  return "";
}

} // namespace

io::Metadata identity_of(const fh_model& model, const Options& options, const Dataset& data,
                         std::optional<ScalingMode> scaling) {
  io::Settings recorded = settings_to_record(settings_of(model));
  options.record_changes(recorded);
  data.fitted().record(recorded);
  if (scaling) recorded["data.scaling"] = scaling_mode_names[static_cast<size_t>(*scaling)];
  io::Metadata identity = io::metadata_for(recorded);
  identity[model_key] = structure_of(model).text();
  identity[data_key] = data.fitted().fingerprint;
  return identity;
}

void require_identity(const io::Checkpoint& checkpoint, const fh_model& model, const Options& options,
                      const io::Metadata& identity) {
  const auto refuse = [&](const std::string& reason,
                          const char* remedy =
                              "to start a new run from its parameters, give it as --weights") {
    throw std::runtime_error("cannot resume " + checkpoint.path().string() + ": " + reason + "; " + remedy);
  };
  io::Metadata saved = checkpoint.metadata();
  if (!saved.contains(model_key)) refuse("`train` did not write it");
  if (const std::string difference = find_difference(settings_of(model), checkpoint, "program");
      !difference.empty())
    refuse("it " + difference, "build the program again with these weights");
  if (saved[model_key] != identity.at(model_key) &&
      (saved[io::trained::version_key] != "1" || !is_of_version_1_model(checkpoint, model, saved[model_key])))
    refuse("it is of another model");
  if (const std::string change = find_changed_option(io::recorded_settings(checkpoint), model, options);
      !change.empty())
    refuse("it " + change);
  if (saved[data_key] != identity.at(data_key)) refuse("it was trained on other data");
}

} // namespace fh::training
