// Low-rank adapters (LoRA): a frozen layer's output gains alpha / rank times x A^T B^T, and only A and B
// train.
#pragma once

#include "fh/model/settings.h"

namespace fh {

struct Adapters {
  int64_t rank = 0; ///< 0 for none
  double alpha = 16;
  List<Text> targets; ///< the last parts of the names of the linear layers to adapt, such as "q_proj"

  constexpr bool cover(const Text& path) const {
    const Text last = path.view().substr(path.view().rfind('.') + 1);
    return std::ranges::find(targets, last) != targets.end();
  }
};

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
