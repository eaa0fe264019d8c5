#include "runtime/cli/own_base.h"

#include "runtime/checkpoints/checkpoint_folder.h"
#include "runtime/checkpoints/peft_config.h"
#include "runtime/weights/built_settings.h"
#include "runtime/weights/packed_file.h"

namespace fh::host {
namespace fs = std::filesystem;
namespace {

bool has_own_fingerprint(const Invocation& invocation, const io::Adapter& adapter) {
  const auto wanted = adapter.metadata.find(io::trained::fingerprint_key);
  auto records = read_packed_records(invocation.packed_file);
  return wanted != adapter.metadata.end() && records && (*records)[FH_ADAPTED_RECORD] == wanted->second;
}

/// The scale comes with the adapter, and its rank may be lower, so those need not agree.
bool has_own_settings(const fh_model& model, const io::Adapter& adapter) {
  std::vector<fh_built_setting> built;
  for (const fh_built_setting& setting : settings_of(model))
    if (!std::string_view(setting.name).starts_with("lora.") && setting.match_recorded != FH_MATCH_NEVER)
      built.emplace_back(setting).match_stated = FH_MATCH_NEVER;
  const io::Settings recorded = io::settings_in(adapter.metadata);
  const auto version = recorded.find(io::trained::version_key);
  return version != recorded.end() && version->second == io::trained::version &&
         find_difference(built, {}, recorded, "program").empty();
}

/// A program that was built from a GGUF file cannot read the safetensors that PEFT names, and is taken to be
/// made from those.
bool names_own_base(const fh_model& model, const fs::path& base) {
  std::error_code absent;
  const fs::path own = model.checkpoint;
  const fh_built_setting* architecture = find_named(settings_of(model), "general.architecture");
  return fs::equivalent(base, own, absent) || fs::equivalent(base, own.parent_path(), absent) ||
         (architecture != nullptr && architecture->value != nullptr && !io::GgufFile::recognises(base));
}

/// A PEFT adapter that changes more than linear layers can still be merged into the base that it names.
std::optional<io::Adapter> open_unless_merged(const fs::path& path) {
  const bool is_peft = io::is_listed(path / io::peft_config_file);
  if (is_peft && io::holds_own_base(path)) return std::nullopt;
  try {
    return io::Adapter::open(path);
  } catch (const std::runtime_error&) {
    if (is_peft && io::PeftConfig(path).find_base()) return std::nullopt;
    throw;
  }
}

} // namespace

std::optional<io::Adapter> adapter_for_own_base(const Invocation& invocation) {
  const fh_model& model = invocation.model;
  if (!invocation.weights || adapter_rank(model) == 0 || *model.checkpoint == '\0') return std::nullopt;
  std::optional<io::Adapter> adapter = open_unless_merged(*invocation.weights);
  if (!adapter) return std::nullopt;
  const bool is_known = has_own_fingerprint(invocation, *adapter);
  if (adapter->kind == io::Adapter::Kind::fhc && (!is_known || !has_own_settings(model, *adapter)))
    return std::nullopt;
  if (!is_known && adapter->base &&
      (adapter->metadata.contains(io::trained::fingerprint_key) || !names_own_base(model, *adapter->base)))
    return std::nullopt;
  if (!is_known) invocation.note("laying " + adapter->path.string() + " over this program's own base");
  adapter->raise_rank(adapter_rank(model));
  return adapter;
}

} // namespace fh::host
