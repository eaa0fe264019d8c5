// What a checkpoint that fhc trained says of itself: its settings, and the base that it was trained on.
// docs/training.md describes the format.
#pragma once

#include "runtime/checkpoints/safetensors.h"
#include "runtime/core/model.h"
#include "runtime/core/settings.h"
#include "runtime/settings/settings.h"

namespace fh::io {

class Checkpoint;

namespace trained {
inline constexpr const char* version_key = FH_VERSION_KEY;
inline constexpr const char* version = "2";
inline constexpr std::string_view setting_prefix = "fhc.setting.";
/// The path of the checkpoint that has the frozen parameters, if this one lacks them, and its fingerprint.
inline constexpr const char* base_key = "fhc.base";
inline constexpr const char* fingerprint_key = "fhc.base_fingerprint";
/// This key is present if the parameters still have their seeded values.
inline constexpr const char* untrained_key = "fhc.untrained";
/// The names of the tensors that are not parameters begin with this.
inline constexpr std::string_view prefix = FH_TRAINING_PREFIX;
inline constexpr std::string_view file_prefix = "training.file.";
/// This tensor has a row for each step, with NaN for any figure that the step lacks.
inline constexpr const char* history_name = "training.run.history";
} // namespace trained

/// The settings that fhc recorded in a checkpoint, with its `version_key`, and those that the shapes of its
/// adapters show. They are empty for most checkpoints that fhc did not train.
Settings recorded_settings(const Checkpoint& checkpoint);
/// The same from metadata alone.
Settings settings_in(const Metadata& metadata);
/// The metadata that gives those settings.
Metadata metadata_for(const Settings& recorded);
/// The metadata that a quantized copy keeps: what describes the model, and not what `train` needs to resume a
/// run.
Metadata metadata_of_copy(const Checkpoint& checkpoint);

/// The metadata that names a checkpoint as a base.
Metadata metadata_of_base(const Checkpoint& base);

/// A hash of the names, types, shapes and bytes of these tensors, however they are spread over files.
std::string fingerprint(const Checkpoint& checkpoint, std::span<const std::string> names);
/// The fingerprint of all the tensors that are parameters.
std::string fingerprint(const Checkpoint& checkpoint);

/// A hash of tensors that does not depend on their order.
class Fingerprint {
public:
  void add(std::string_view name, Bytes bytes);
  /// The hash, as 16 hexadecimal digits.
  std::string text() const;

private:
  friend std::string fingerprint(const Checkpoint& checkpoint, std::span<const std::string> names);
  uint64_t sum_ = 0;
};

/// Whether the name is that of one of an adapter's two matrices.
bool is_adapter_matrix(std::string_view name);

} // namespace fh::io
