// Low-rank adapters (LoRA): a frozen layer's output gains alpha / rank times x A^T B^T, and only A and B
// train.
#pragma once

#include "fh/model/settings.h"

namespace fh {

struct Adapters {
  /// As in PEFT, this target stands for every linear layer but the head, the routers and the experts.
  static constexpr std::string_view all_linear = "all-linear";

  int64_t rank = 0; ///< 0 for none
  double alpha = 16;
  /// These are the ends of the names of the layers to adapt, such as "q_proj" or "mlp.down_proj". GGUF's
  /// names serve too.
  List<Text> targets;
};

/// Says whether the target "all-linear" covers a layer.
enum class Adapting : uint8_t { among_all, only_by_name };

/// Reads the settings "lora.rank", "lora.alpha" (twice the rank by default) and "lora.targets".
inline Adapters read_adapters(Settings& s, const List<Text>& usual_targets) {
  if (!s.has("lora.rank")) return {};
  Adapters adapters{.rank = s.size("lora.rank")};
  adapters.alpha = s.real("lora.alpha", 2 * static_cast<double>(adapters.rank));
  for (const Text& key : s.elements("lora.targets")) adapters.targets.push_back(s.string(key));
  if (adapters.targets.empty()) adapters.targets = usual_targets;
  return adapters;
}

} // namespace fh
