// PEFT's adapter_config.json, for plain LoRA.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace fh::io {

inline constexpr const char* peft_config_file = "adapter_config.json";
inline constexpr const char* peft_weights_file = "adapter_model.safetensors";

/// A module is a layer's name, such as "model.layers.0.self_attn.q_proj".
class PeftConfig {
public:
  /// Throws, naming the setting, if any is turned on that this reader does not implement. That includes
  /// unknown ones.
  explicit PeftConfig(const std::filesystem::path& folder);

  /// The folder or the file that base_model_name_or_path names, if that is on this machine.
  std::optional<std::filesystem::path> find_base() const;
  /// These throw if there is none.
  std::filesystem::path base() const;
  std::filesystem::path weights_file() const;

  /// What B A is multiplied by. Throws unless the settings give the module an adapter of this rank.
  double scale_of(const std::string& module, int64_t rank) const;
  /// Whether the tensor lies in one of the modules_to_save, of which PEFT trains a copy.
  bool saves(const std::string& tensor) const;
  bool flag(const std::string& key) const;

  [[noreturn]] void fail(const std::string& problem) const;

private:
  void require_plain_lora() const;
  const nlohmann::json& at(const std::string& key) const;
  /// With `is_ending`, the pattern may also match just what follows a dot of the name.
  bool matches(const std::string& pattern, const std::string& name, bool is_ending = false) const;
  bool lists(const std::string& key, const std::string& module) const;
  bool is_in_chosen_layer(const std::string& module) const;
  double number_for(const std::string& module, const std::string& key, const std::string& patterns) const;

  std::filesystem::path path_;
  std::shared_ptr<const nlohmann::json> document_;
  /// The keys of rank_pattern and alpha_pattern in the order of the file, since the first that fits counts.
  std::map<std::string, std::vector<std::string>> patterns_;
};

} // namespace fh::io
