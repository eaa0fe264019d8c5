#include "runtime/training/identity.h"

namespace fh::training {
namespace {

using namespace host;

constexpr const char* model_key = "fhc.model";
constexpr const char* data_key = "fhc.data";
constexpr std::string_view setting_prefix = "fhc.setting.";

} // namespace

io::Metadata identity_of(const fh_model& model, const Options& options, const Dataset& data) {
  Hash structure;
  for (const fh_parameter& parameter : parameters_of(model))
    structure.add(parameter.tensor.name).add(type_text(parameter.tensor));
  for (const fh_variable& variable : variables_of(model))
    if (is_trained(variable) || is_optimizer_state(variable))
      structure.add(variable.tensor.name).add(type_text(variable.tensor));
  for (const fh_setting& setting : table(model.settings, model.setting_count))
    if (setting.value != nullptr) structure.add(setting.name).add(setting.value);

  io::Metadata identity{{model_key, structure.text()}, {data_key, data.fingerprint()}};
  for (const auto& [key, value] : options.all())
    if (key != "train.patience" && key != "train.save_every")
      identity[std::string(setting_prefix) + key] = value;
  return identity;
}

void require_identity(const io::Checkpoint& checkpoint, const io::Metadata& identity) {
  const auto refuse = [&](const std::string& reason) {
    throw std::runtime_error("cannot resume " + checkpoint.path().string() + ": " + reason +
                             "; to start a new run from its parameters, give it as --weights");
  };
  const io::Metadata saved = checkpoint.metadata();
  const auto value_in = [](const io::Metadata& metadata, const std::string& key) {
    return metadata.contains(key) ? metadata.at(key) : "nothing";
  };
  const auto differs = [&](const std::string& key) {
    return value_in(saved, key) != value_in(identity, key);
  };
  if (!saved.contains(io::trained::version_key)) refuse("`train` did not write it");
  if (differs(model_key)) refuse("it is of another model");
  for (const io::Metadata* side : {&saved, &identity})
    for (const auto& [key, value] : *side)
      if (key.starts_with(setting_prefix) && differs(key))
        refuse("it was trained with " + key.substr(setting_prefix.size()) + " = " + value_in(saved, key) +
               ", and this program has " + value_in(identity, key));
  if (differs(data_key)) refuse("it was trained on other data");
}

} // namespace fh::training
