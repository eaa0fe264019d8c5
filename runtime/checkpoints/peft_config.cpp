#include "runtime/checkpoints/peft_config.h"

#include "runtime/checkpoints/checkpoint_folder.h"
#include "runtime/support/json.h"
#include "runtime/support/text_file.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <regex>
#include <set>

namespace fh::io {
namespace fs = std::filesystem;
namespace {

using nlohmann::json;

/// std::regex parses by recursion, so a longer pattern could overflow the stack.
constexpr size_t max_regex_text = 1000;
constexpr int64_t max_regex_steps = 1'000'000;

/// An iterator over a name that throws once the matcher has compared it too often. std::regex has no limit of
/// its own, and lookaheads within one another take exponential time.
struct CountedPlace {
  using iterator_category = std::bidirectional_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  reference operator*() const { return *at; }
  CountedPlace& operator++() { return *this = {at + 1, steps}; }
  CountedPlace& operator--() { return *this = {at - 1, steps}; }
  bool operator==(const CountedPlace& other) const {
    if (steps != nullptr && ++*steps > max_regex_steps)
      throw std::regex_error(std::regex_constants::error_stack);
    return at == other.at;
  }

  const char* at = nullptr;
  int64_t* steps = nullptr;
};

/// Whether Python would take the value for true.
bool is_on(const json& value) { return !value.empty() && value != false && value != 0 && value != json(""); }

bool is_harmless_or_followed(std::string_view key) {
  static const std::set<std::string_view> keys = {
      // This reader implements these.
      "alpha_pattern", "base_model_name_or_path", "bias", "ensure_weight_tying", "exclude_modules",
      "fan_in_fan_out", "init_lora_weights", "layers_pattern", "layers_to_transform", "lora_alpha",
      "modules_to_save", "peft_type", "r", "rank_pattern", "target_modules", "use_rslora",
      // These matter only to training, or to how the adapter was found.
      "auto_mapping", "eva_config", "inference_mode", "lora_dropout", "megatron_core", "peft_version",
      "qalora_group_size", "revision", "runtime_config", "task_type"};
  return keys.contains(key);
}

std::string spelled(const json& value) { return value.dump(-1, ' ', true).substr(0, 60); }

} // namespace

PeftConfig::PeftConfig(const fs::path& folder) : path_(folder / peft_config_file) {
  const std::string text = read_file(path_);
  document_ = std::make_shared<json>(parse_json(text, path_.string()));
  JsonDiversions in_order;
  for (const char* table : {"rank_pattern", "alpha_pattern"})
    in_order[table] = [this, table](const JsonLeaf& leaf) {
      if (leaf.depth == 1) patterns_[table].emplace_back(leaf.key);
    };
  parse_json(text, path_.string(), in_order);
  if (!document_->is_object()) fail("it is not a JSON object");
  require_plain_lora();
}

void PeftConfig::require_plain_lora() const {
  if (at("peft_type") != "LORA")
    fail("peft_type is " + spelled(at("peft_type")) + ", but only \"LORA\" is supported");
  const auto refuse = [&](const std::string& key) {
    fail(key + " is " + spelled(at(key)) + ", which is not supported; merge the adapter with PEFT first");
  };
  for (const auto& item : document_->items())
    if (is_on(item.value()) && !is_harmless_or_followed(item.key())) refuse(item.key());
  // Other ways to start, such as PiSSA, also change the base's weights each time that the adapter is loaded.
  const json& start = at("init_lora_weights");
  if (start.is_string() && start != "gaussian" && start != "eva" && start != "orthogonal")
    refuse("init_lora_weights");
}

void PeftConfig::fail(const std::string& problem) const {
  throw std::runtime_error(path_.string() + ": " + problem);
}

const json& PeftConfig::at(const std::string& key) const {
  static const json absent;
  const auto found = document_->find(key);
  return found != document_->end() ? *found : absent;
}

bool PeftConfig::flag(const std::string& key) const { return is_on(at(key)); }

std::optional<fs::path> PeftConfig::find_base() const {
  const json& name = at("base_model_name_or_path");
  if (name.is_string() && is_on(name))
    for (const fs::path& from : {fs::path(), path_.parent_path()})
      if (std::error_code absent; exists(from / name.get<std::string>(), absent))
        return from / name.get<std::string>();
  return std::nullopt;
}

fs::path PeftConfig::weights_file() const {
  const fs::path folder = path_.parent_path();
  if (is_listed(folder / peft_weights_file)) return folder / peft_weights_file;
  fail("there is no " + std::string(peft_weights_file) + " beside it" +
       (is_listed(folder / "adapter_model.bin") ? "; adapter_model.bin must be converted to one" : ""));
}

fs::path PeftConfig::base() const {
  if (const std::optional<fs::path> found = find_base()) return *found;
  const json& name = at("base_model_name_or_path");
  fail("the adapter needs its base, but base_model_name_or_path is " + name.dump(-1, ' ', true) +
       ", which is no folder here; put the base's folder there, or the adapter's files beside the base's");
}

bool PeftConfig::matches(const std::string& pattern, const std::string& name, bool is_ending) const {
  if (std::max(pattern.size(), name.size()) > max_regex_text)
    fail("a pattern or a module's name is longer than " + std::to_string(max_regex_text) + " bytes");
  // By default libstdc++ backtracks, which takes exponential time for `(.*)*x` and can overflow the stack.
  constexpr auto syntax = std::regex::ECMAScript | std::regex::nosubs | std::regex_constants::__polynomial;
  int64_t steps = 0;
  try {
    return std::regex_match(CountedPlace{name.data(), &steps},
                            CountedPlace{name.data() + name.size(), &steps},
                            std::regex(is_ending ? R"((.*\.)?()" + pattern + ")" : pattern, syntax));
  } catch (const std::regex_error&) {
    fail("the regular expression '" + pattern + "' " +
         (steps > max_regex_steps ? "takes over " + std::to_string(max_regex_steps) + " steps on a name"
                                  : "is not supported"));
  }
}

/// The setting is a regular expression for whole names, or a list of their last parts.
bool PeftConfig::lists(const std::string& key, const std::string& module) const {
  const json& modules = at(key);
  if (modules.is_string()) return modules == "all-linear" || matches(modules, module);
  return std::ranges::any_of(modules, [&](const json& ending) {
    if (!ending.is_string()) fail(key + " must hold only names");
    return ("." + module).ends_with("." + ending.get<std::string>());
  });
}

bool PeftConfig::is_in_chosen_layer(const std::string& module) const {
  const json& layers = at("layers_to_transform");
  if (layers.empty()) return true;
  return std::ranges::any_of(layers, [&](const json& layer) {
    return module.find("." + spelled(layer) + ".") != std::string::npos;
  });
}

/// The value of the first of the `patterns` that fits the end of the module's name, or else that of `key`.
double PeftConfig::number_for(const std::string& module, const std::string& key,
                              const std::string& patterns) const {
  constexpr double pefts_default = 8;
  const auto number = [&](const json& value, const std::string& name) {
    if (!value.is_number()) fail(name + " has " + spelled(value) + " where a number belongs");
    return value.get<double>();
  };
  if (const auto listed = patterns_.find(patterns); listed != patterns_.end() && at(patterns).is_object())
    for (const std::string& pattern : listed->second)
      if (matches(pattern, module, /*is_ending=*/true)) return number(at(patterns).at(pattern), patterns);
  return at(key).is_null() ? pefts_default : number(at(key), key);
}

double PeftConfig::scale_of(const std::string& module, int64_t rank) const {
  if ((flag("target_modules") && !lists("target_modules", module)) || lists("exclude_modules", module) ||
      !is_in_chosen_layer(module))
    fail(std::string(peft_weights_file) + " adapts '" + module +
         "', which target_modules, exclude_modules or layers_to_transform leaves out");
  const double stated = number_for(module, "r", "rank_pattern");
  if (stated != static_cast<double>(rank))
    fail("the adapter of '" + module + "' has the rank " + std::to_string(rank) +
         ", which is not what r and rank_pattern give it");
  return number_for(module, "lora_alpha", "alpha_pattern") /
         (flag("use_rslora") ? std::sqrt(stated) : stated);
}

bool PeftConfig::saves(const std::string& tensor) const {
  return std::ranges::any_of(at("modules_to_save"), [&](const json& module) {
    return module.is_string() && tensor.find(module.get<std::string>() + ".") != std::string::npos;
  });
}

} // namespace fh::io
