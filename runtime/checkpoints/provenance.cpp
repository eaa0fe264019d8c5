#include "runtime/checkpoints/provenance.h"

#include "runtime/checkpoints/checkpoint.h"

#include <array>
#include <cinttypes>
#include <set>
#include <xxhash.h>

namespace fh::io {
namespace {

uint64_t hash_of(Bytes bytes, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

/// Infers the LoRA settings from the adapters' tensors. A model needs them to apply the adapters, and version
/// 1 of the format did not record them.
Settings settings_of_adapters(const Checkpoint& checkpoint) {
  Settings settings;
  if (checkpoint.find(adapter_scale_name) == nullptr) return settings;
  std::set<std::string> targets;
  for (const TensorView& tensor : checkpoint.tensors()) {
    if (!tensor.name.ends_with(adapter_a_suffix) || tensor.name.starts_with(trained::prefix) ||
        tensor.shape.size() < 2)
      continue;
    const std::string layer = tensor.name.substr(0, tensor.name.size() - adapter_a_suffix.size());
    targets.insert(layer.substr(layer.rfind('.') + 1));
    settings["lora.rank"] = std::to_string(tensor.shape[tensor.shape.size() - 2]);
  }
  for (size_t index = 0; const std::string& target : targets)
    settings["lora.targets." + std::to_string(index++)] = target;
  return settings;
}

} // namespace

Settings settings_in(const Metadata& metadata) {
  Settings settings;
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(trained::setting_prefix))
      settings[key.substr(trained::setting_prefix.size())] = value;
    if (key == trained::version_key) settings[key] = value;
  }
  return settings;
}

Settings recorded_settings(const Checkpoint& checkpoint) {
  Settings settings = settings_in(checkpoint.metadata());
  if (!settings.contains("lora.rank")) settings.merge(settings_of_adapters(checkpoint));
  return settings;
}

Metadata metadata_for(const Settings& recorded) {
  Metadata metadata;
  for (const auto& [key, value] : recorded)
    metadata[key == trained::version_key ? key : std::string(trained::setting_prefix) + key] = value;
  return metadata;
}

Metadata metadata_of_copy(const Checkpoint& checkpoint) {
  Metadata metadata = checkpoint.metadata();
  std::erase_if(metadata, [](const auto& note) {
    const std::string& key = note.first;
    return key.starts_with("fhc.") && !key.starts_with(trained::setting_prefix) &&
           key != trained::version_key && key != trained::untrained_key;
  });
  return metadata;
}

Metadata metadata_of_base(const Checkpoint& base) {
  // It is opened again, since a model may have given its tensors other names.
  return {{trained::base_key, absolute(base.place())},
          {trained::fingerprint_key, fingerprint(Checkpoint(base.place()))}};
}

void Fingerprint::add(std::string_view name, Bytes bytes) { sum_ += hash_of(bytes, hash_of(as_bytes(name))); }

std::string Fingerprint::text() const {
  std::array<char, 17> digits{};
  std::snprintf(digits.data(), digits.size(), "%016" PRIx64, sum_);
  return digits.data();
}

std::string fingerprint(const Checkpoint& checkpoint, std::span<const std::string> names) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  Fingerprint result;
  for (const std::string& name : names) {
    const TensorView* tensor = checkpoint.find(name);
    if (tensor == nullptr) continue;
    XXH3_64bits_reset_withSeed(state.get(),
                               hash_of(as_bytes(name + " " + tensor->type + shape_text(tensor->shape))));
    checkpoint.read_in_pieces(
        *tensor, [&](Bytes piece) { XXH3_64bits_update(state.get(), piece.data(), piece.size()); });
    checkpoint.evict(tensor->bytes);
    result.sum_ += XXH3_64bits_digest(state.get());
  }
  return result.text();
}

std::string fingerprint(const Checkpoint& checkpoint) {
  std::vector<std::string> names;
  for (const TensorView& tensor : checkpoint.tensors())
    if (!tensor.name.starts_with(trained::prefix)) names.push_back(tensor.name);
  return fingerprint(checkpoint, names);
}

bool is_adapter_matrix(std::string_view name) {
  return !name.starts_with(trained::prefix) &&
         (name.ends_with(adapter_a_suffix) || name.ends_with(adapter_b_suffix));
}

} // namespace fh::io
