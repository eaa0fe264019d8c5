// A LoRA adapter as PEFT saves it, merged into the tensors of its base. For example, the pair
//
//     base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight, ...q_proj.lora_B.weight
//
// turns the base's model.layers.0.self_attn.q_proj.weight into W + scale * B A. Any other tensor of the
// adapter, such as a trained bias or head, takes the place of the base's.
#pragma once

#include "runtime/checkpoints/derived_tensors.h"
#include "runtime/checkpoints/peft_config.h"
#include "runtime/checkpoints/safetensors.h"
#include "runtime/settings/settings.h"

namespace fh::io {

inline constexpr std::string_view peft_prefix = "base_model.model.";

/// The name that a tensor has without the modules that PEFT wraps around the model and its layers.
std::string without_peft_wrappers(std::string name);

/// `tensors`, `derived` and `settings` are the base's. Nothing is computed until a tensor is read.
void merge_peft_adapter(const PeftConfig& config, const SafetensorsFile& adapter, const Settings& settings,
                        std::vector<TensorView>& tensors, DerivedTensors& derived);

} // namespace fh::io
