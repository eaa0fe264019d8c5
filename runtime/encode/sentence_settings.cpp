#include "runtime/encode/sentence_settings.h"

#include "fh/formats/pooling_names.h"
#include "runtime/text/json.h"

namespace fh::host {
namespace {

using language::Json;

/// Older files have a flag for each kind of pooling. These are in the order of `pooling_names`.
constexpr std::array<const char*, pooling_names.size()> pooling_flags = {
    "pooling_mode_mean_tokens",          "pooling_mode_cls_token",           "pooling_mode_max_tokens",
    "pooling_mode_mean_sqrt_len_tokens", "pooling_mode_weightedmean_tokens", "pooling_mode_lasttoken"};

int32_t read_pooling(const Json& config) {
  const Json modes = config["pooling_mode"];
  std::vector<int32_t> chosen;
  for (const Json& mode : modes.is_string() ? std::vector{modes} : modes.elements()) {
    const auto* found = std::ranges::find(pooling_names, mode.string());
    if (found == pooling_names.end()) mode.fail("is '" + mode.string() + "', which is not supported");
    chosen.push_back(static_cast<int32_t>(found - pooling_names.begin()));
  }
  for (int32_t index = 0; modes.is_null() && index < std::ssize(pooling_flags); ++index)
    if (config[pooling_flags.at(index)].boolean_or(false)) chosen.push_back(index);
  if (chosen.size() > 1) config.fail("joins several kinds of pooling, which is not supported");
  return chosen.empty() ? 0 : chosen.front();
}

/// transformers writes 1e30 for a length without a limit.
int64_t limit_in(const Json& setting) {
  if (setting.is_null()) return INT64_MAX;
  if (!(setting.number() >= 1)) setting.fail("must be at least 1");
  return static_cast<int64_t>(std::min<double>(setting.number(), INT32_MAX));
}

/// Checks that the modules are these, and gives their number.
size_t count_modules(const Json& list) {
  constexpr std::array<std::string_view, 3> expected = {"Transformer", "Pooling", "Normalize"};
  const std::vector<Json> modules = list.elements();
  for (size_t i = 0; i < modules.size(); ++i) {
    const std::string type = modules[i]["type"].string();
    if (i >= expected.size() || type.substr(type.rfind('.') + 1) != expected.at(i))
      modules[i]["type"].fail("is '" + type +
                              "'; only Transformer, Pooling and Normalize are supported, in that order");
  }
  if (modules.size() > 1 && modules[1]["path"].string() != "1_Pooling")
    modules[1]["path"].fail("must be '1_Pooling'");
  return modules.size();
}

} // namespace

SentenceSettings SentenceSettings::read(const language::FileLookup& files, const std::string& origin) {
  const auto json = [&](const std::string& name) {
    const std::optional<std::string_view> contents = files(name);
    return contents ? Json::parse(*contents, origin + "/" + name) : Json();
  };
  SentenceSettings settings;
  const Json transformer = json("sentence_bert_config.json");
  const Json length = transformer["max_seq_length"];
  settings.max_tokens =
      limit_in(length.is_null() ? json("tokenizer_config.json")["model_max_length"] : length);
  settings.lowercases = transformer["do_lower_case"].boolean_or(false);

  const Json whole = json("config_sentence_transformers.json");
  settings.max_width = limit_in(whole["truncate_dim"]);
  for (const auto& [name, prompt] : whole["prompts"].members()) settings.prompts[name] = prompt.string_or("");
  if (const Json name = whole["default_prompt_name"]; !name.is_null())
    settings.default_prompt = whole["prompts"][name.string()].string();

  const std::optional<std::string_view> list = files("modules.json");
  const size_t modules = list ? count_modules(Json::parse_array(*list, origin + "/modules.json")) : 0;
  const Json pooling = json("1_Pooling/config.json");
  if (modules > 1 && pooling.is_null())
    throw language::Error(origin + " lacks 1_Pooling/config.json, which its modules.json names");
  if (!list && !pooling.is_null())
    throw language::Error(
        origin +
        " has 1_Pooling/config.json, but lacks modules.json, which says whether vectors are normalised");
  settings.pooling = read_pooling(pooling);
  settings.pools_prompt = pooling["include_prompt"].boolean_or(true);
  settings.normalizes = modules > 2;
  return settings;
}

} // namespace fh::host
