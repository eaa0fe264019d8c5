// Writes an adapter as PEFT and llama.cpp read it.
#include "compiler/tools/export/tuned_model.h"
#include "runtime/checkpoints/peft_adapter.h"
#include "runtime/support/atomic_file.h"

#include <nlohmann/json.hpp>

#include <set>

namespace fhc {
namespace {

namespace fs = std::filesystem;
namespace io = fh::io;

io::Adapter adapter_of(const TunedModel& model) {
  std::optional<io::Adapter> adapter = io::Adapter::open(model.options.model.weights);
  if (!adapter)
    throw std::runtime_error(model.options.model.weights.string() +
                             " is no file of adapters; export it --as merged");
  adapter->rename(model.spelling.names);
  // A linear layer that has the embedding's weight is the tied head.
  for (const io::TensorRule& rule : model.spelling.names.rules)
    if (rule.kind == "tie" && adapter->layers.contains(fs::path(rule.name).stem()))
      throw std::runtime_error(
          "the head's adapter is named after the embedding; export it --as merged, or train it as lm_head");
  return std::move(*adapter);
}

/// A PEFT adapter that was merged as it was opened has no base apart from itself.
io::Metadata base_metadata(const TunedModel& model) {
  return model.checkpoint.base() != nullptr
             ? io::metadata_of_base(model.base())
             : io::metadata_of_base(io::Checkpoint(model.checkpoint.files().front()));
}

/// PEFT names the modules of transformers' whole model. A checkpoint spells those, unless it lacks their
/// prefix.
std::string peft_module(const TunedModel& model, const std::string& layer, bool is_gpt2) {
  io::require_same_order_as_peft(layer, model.spelling.names);
  const io::TensorView* weight = model.checkpoint.find(layer + ".weight");
  if (weight == nullptr) return layer;
  const std::optional<std::string> stored = model.checkpoint.stored_name(*weight);
  if (weight->shape.size() != 2 || !stored)
    throw std::runtime_error("PEFT has no place for the adapter of '" + layer +
                             "'; export it --as gguf or --as merged");
  const bool keeps_own = model.base().gguf_metadata() != nullptr || weight->name.ends_with(*stored);
  const std::string module = keeps_own ? layer : stored->substr(0, stored->rfind('.'));
  return is_gpt2 && module.starts_with("h.") ? "transformer." + module : module;
}

/// transformers takes a folder where a checkpoint has one to itself.
std::string peft_base_name(const fs::path& base) {
  return base.filename() == "model.safetensors" || base.extension() == ".json" ? base.parent_path() : base;
}

} // namespace

void write_peft_adapter(TunedModel& model) {
  const io::Adapter adapter = adapter_of(model);
  const bool is_gpt2 = io::Settings(model.base().settings())["model_type"] == "gpt2";
  std::vector<io::TensorView> tensors;
  std::set<std::string> targets;
  for (const auto& [name, layer] : adapter.layers) {
    const std::string module = peft_module(model, name, is_gpt2);
    targets.insert(module.substr(module.rfind('.') + 1));
    const std::string stem = std::string(io::peft_prefix) + module;
    tensors.push_back(layer.a.view(stem + std::string(io::adapter_a_suffix)));
    tensors.push_back(layer.b.view(stem + std::string(io::adapter_b_suffix)));
  }
  io::Metadata metadata = base_metadata(model);
  const nlohmann::json config = {
      {"peft_type", "LORA"},
      {"task_type", "CAUSAL_LM"},
      {"base_model_name_or_path", peft_base_name(metadata.extract(io::trained::base_key).mapped())},
      {"r", adapter.rank},
      {"lora_alpha", double{adapter.scale[0]} * static_cast<double>(adapter.rank)},
      {"target_modules", targets},
      {"fan_in_fan_out", is_gpt2},
      {"bias", "none"},
      {"inference_mode", true}};
  metadata["format"] = "pt";

  const fs::path& folder = model.options.output;
  for (const char* name : {io::peft_weights_file, io::peft_config_file}) model.files.writes(folder / name);
  model.files.check();
  io::create_folders(folder);
  io::write_safetensors(folder / io::peft_weights_file, tensors, metadata);
  io::write_file(folder / io::peft_config_file, config.dump(2) + "\n");
}

void write_gguf_adapter(TunedModel& model) {
  const io::Adapter adapter = adapter_of(model);
  fh::quantize::GgufContents contents;
  for (const auto& [name, layer] : adapter.layers) {
    const auto place = model.spelling.names.in_gguf.find(name + ".weight");
    if (place == model.spelling.names.in_gguf.end())
      throw std::runtime_error("GGUF has no place for the adapter of '" + name +
                               "' in this model; export it --as peft or --as merged");
    const std::string stem = place->second.name.substr(0, place->second.name.rfind('.'));
    contents.tensors.push_back({layer.a.view(stem + std::string(io::gguf_adapter::a_suffix))});
    contents.tensors.push_back(
        {layer.b.view(stem + std::string(io::gguf_adapter::b_suffix)), place->second.paired_rows});
  }
  io::Metadata texts = base_metadata(model);
  texts.insert({{io::gguf_adapter::kind_key, io::gguf_adapter::kind},
                {io::gguf_adapter::type_key, io::gguf_adapter::type}});
  for (const auto& [key, text] : texts) contents.metadata.emplace(key, io::GgufValue::of_string(text));
  contents.metadata.insert(*model.spelling.metadata.find("general.architecture"));
  contents.metadata.emplace(io::gguf_adapter::alpha_key,
                            io::GgufValue::of_number(io::GgufValue::Type::f32,
                                                     adapter.scale[0] * static_cast<float>(adapter.rank)));
  fh::quantize::write_gguf_file(model.options.output, contents, model.checkpoint, {});
}

} // namespace fhc
