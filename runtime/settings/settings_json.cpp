#include "runtime/settings/settings_builder.h"
#include "runtime/support/json.h"

#include <nlohmann/json.hpp>

namespace fh::io {
namespace {

using nlohmann::json;

void flatten(const json& value, const std::string& key, SettingsBuilder& builder) {
  if (value.is_array() || value.is_null()) builder.clear(key);
  if (value.is_structured()) {
    for (const auto& item : value.items()) flatten(item.value(), builder.join(key, item.key()), builder);
  } else if (value.is_string()) {
    builder.set(key, value.get<std::string>());
  } else if (value.is_number_float()) {
    builder.set_real(key, value.get<double>());
  } else if (!value.is_null()) {
    builder.set(key, value.dump());
  }
}

/// transformers reads rope_theta from three places: a table takes precedence over the top level, and
/// rope_scaling replaces all of rope_parameters. This applies those rules within one file. A model can then
/// read the top level first, which is where an override such as `--set rope_theta=1e6` goes.
void settle_rope_tables(json& document) {
  const bool has_scaling = document.contains("rope_scaling") && !document["rope_scaling"].empty();
  // Where each type of layer has a table of its own, rope_scaling does not replace them.
  const auto parameters = document.find("rope_parameters");
  if (has_scaling && parameters != document.end() && !parameters->contains("full_attention"))
    document.erase(parameters);
  const auto table = document.find(has_scaling ? "rope_scaling" : "rope_parameters");
  if (table != document.end() && table->contains("rope_theta") && document.contains("rope_theta"))
    document["rope_theta"] = table->at("rope_theta");
}

} // namespace

Settings parse_json_settings(std::string_view text, std::string_view name, Settings base) {
  json document = parse_json(text, name);
  if (!document.is_object())
    throw std::runtime_error(std::string(name) + ": expected an object of settings, not a JSON " +
                             document.type_name());
  settle_rope_tables(document);
  SettingsBuilder builder(name, std::move(base));
  flatten(document, "", builder);
  return std::move(builder).finish();
}

} // namespace fh::io
