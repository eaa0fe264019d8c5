// The settings of a mixture of experts, and the three ways in which checkpoints hold its matrices: one by
// one, as a stack of each kind, or with the stacks of the gate and the up projection fused.
#pragma once

#include "fh/lm/source.h"
#include "fh/nn/experts.h"

namespace fh::lm {

struct Mixture {
  nn::Router router = {0, 0}; ///< A model without experts has none to choose from.
  int64_t width = 0;          ///< of one expert's hidden layer

  constexpr bool exists() const { return router.experts != 0; }
};

/// Gives a family's own spellings. The scopes lie within a layer.
struct MixtureNames {
  Text router = "mlp.gate";
  Text experts = "mlp.experts";
  Text chosen_key = "num_experts_per_tok";
  Text width_key = "moe_intermediate_size";
  Text gguf_width_key = "expert_feed_forward_length";
};

/// Reads the sizes, and has the checkpoint show the stacks that nn::mixture declares. Rules that were given
/// before this call can bring other spellings to one of the three.
inline Mixture read_mixture(Source& source, const MixtureNames& names = {}) {
  const Text count_key = source.has("num_local_experts") ? "num_local_experts" : "num_experts";
  const Mixture m{
      {source.size(count_key, "expert_count"), source.size(names.chosen_key, "expert_used_count")},
      source.size(names.width_key, names.gguf_width_key)};
  require(m.router.chosen <= m.router.experts, source.key(names.chosen_key), " is ", m.router.chosen,
          ", but there are only ", m.router.experts, " experts");

  TensorRules& tensors = source.settings().tensors();
  const auto own = [&](const auto&... name) { return text("*.", names.experts, '.', name...); };
  for (const char* kind : {"gate", "up", "down"}) {
    tensors.stack(own("#.", kind, "_proj.weight"), own(kind, "_proj.weight"), m.router.experts);
    source.gguf().name(
        {{text("model.layers.#.", names.experts, '.', kind, "_proj"), text("blk.#.ffn_", kind, "_exps")}});
  }
  for (const char* kind : {"gate", "up"}) {
    tensors.split_stack(own("gate_up_proj"), own(kind, "_proj.weight"), m.width);
    tensors.split_stack("blk.*.ffn_gate_up_exps.weight", text("blk.*.ffn_", kind, "_exps.weight"), m.width);
  }
  tensors.rename(own("down_proj"), own("down_proj.weight"));
  source.gguf().name({{text("model.layers.#.", names.router), "blk.#.ffn_gate_inp"}});
  return m;
}

/// Gives the GGUF names of a dense block, under `scope`, that every token passes beside the experts.
inline void name_shared_expert(Source& source, const Text& scope) {
  for (const char* kind : {"gate", "up", "down"})
    source.gguf().name(
        {{text("model.layers.#.", scope, '.', kind, "_proj"), text("blk.#.ffn_", kind, "_shexp")}});
}

} // namespace fh::lm
