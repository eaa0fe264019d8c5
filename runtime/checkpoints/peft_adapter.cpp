#include "runtime/checkpoints/peft_adapter.h"

#include "runtime/support/reals.h"

#include <algorithm>
#include <array>

namespace fh::io {
namespace {

/// What transformers calls the two matrices that a language model may tie.
constexpr const char* head_name = "lm_head.weight";
constexpr std::array embedding_endings = {".embed_tokens.weight", ".wte.weight", ".embeddings.weight"};

bool is_embedding(const std::string& name) {
  return std::ranges::any_of(embedding_endings, [&](const char* end) { return ("." + name).ends_with(end); });
}

bool has_floats(const TensorView& tensor) {
  const std::optional<fh_dtype> dtype = find_dtype(tensor.type);
  return dtype && is_real(*dtype);
}

class Merger {
public:
  Merger(const PeftConfig& config, const SafetensorsFile& adapter, const Settings& settings,
         std::vector<TensorView>& tensors, DerivedTensors& derived)
      : config_(config), adapter_(adapter), settings_(settings), tensors_(tensors), derived_(derived) {}

  void merge() {
    if (adapter_.tensors().empty()) fail("it holds no tensors");
    for (const TensorView& tensor : adapter_.tensors()) classify(tensor);
    for (const auto& [name, tensor] : replacements_)
      if (!config_.saves(name)) replace(name, *tensor);
    untie_head();
    for (const auto& [name, tensor] : replacements_)
      if (config_.saves(name)) replace(name, *tensor);
    for (const auto& [module, factors] : factors_) update(module, factors);
  }

private:
  struct Factors {
    const TensorView* a = nullptr;
    const TensorView* b = nullptr;
    bool is_of_embedding = false;
  };

  [[noreturn]] void fail(const std::string& problem) const {
    throw std::runtime_error(adapter_.file().path().string() + ": " + problem);
  }

  std::string setting(const std::string& key) const {
    const auto found = settings_.find(key);
    return found != settings_.end() ? found->second : "";
  }

  void classify(const TensorView& tensor) {
    const std::string name = without_peft_wrappers(tensor.name);
    const size_t at = name.find(".lora_");
    if (at == std::string::npos) {
      if (name.find(".original_module.") == std::string::npos) replacements_[name] = &tensor;
      return;
    }
    const std::string role = name.substr(at + 1);
    Factors& factors = factors_[name.substr(0, at)];
    factors.is_of_embedding = role.starts_with("lora_embedding_");
    if (role == "lora_A.weight" || role == "lora_embedding_A")
      factors.a = &tensor;
    else if (role == "lora_B.weight" || role == "lora_embedding_B")
      factors.b = &tensor;
    else
      fail("tensor '" + tensor.name + "' is no part of plain LoRA");
    if (!has_floats(tensor)) fail("tensor '" + tensor.name + "' is " + tensor.type + ", and not a float");
  }

  /// The base may have been saved with or without the prefix that a model with a head gives its tensors.
  const TensorView* find_in_base(const std::string& name) const {
    const auto without_prefix = [](std::string_view whole) { return whole.substr(whole.find('.') + 1); };
    const TensorView* found = find_tensor(tensors_, name);
    if (found == nullptr) found = find_tensor(tensors_, without_prefix(name));
    for (const TensorView& tensor : tensors_)
      if (found == nullptr && without_prefix(tensor.name) == name) found = &tensor;
    if (found != nullptr && !has_floats(*found))
      fail("the base has '" + found->name + "' as " + found->type +
           "; apply the adapter to the floats that it came from, and quantize the result");
    return found;
  }

  void replace(const std::string& name, const TensorView& tensor) {
    const TensorView* old = find_in_base(name);
    derived_.put(tensors_, std::string(old != nullptr ? old->name : name), {tensor});
  }

  /// PEFT changes only one of two tied matrices, so the head gets a tensor of its own before either changes.
  void untie_head() {
    const auto is_tied = [](const std::string& name) { return name == head_name || is_embedding(name); };
    const bool changes_one =
        std::ranges::any_of(factors_, [&](const auto& item) { return is_tied(item.first + ".weight"); }) ||
        std::ranges::any_of(replacements_, [&](const auto& item) {
          return is_tied(item.first) && config_.saves(item.first);
        });
    if (!changes_one || setting("tie_word_embeddings") == "false") return;
    if (config_.flag("ensure_weight_tying"))
      config_.fail(
          "ensure_weight_tying is not supported for an adapter that changes the embedding or the head");
    const auto embedding = std::ranges::find_if(tensors_, is_embedding, &TensorView::name);
    if (embedding != tensors_.end() && find_tensor(tensors_, head_name) == nullptr)
      derived_.put(tensors_, head_name, derived_.source_of(*embedding));
  }

  /// Tells whether the layer's weight is stored as [inputs, outputs], as GPT-2's are. PEFT decides that by
  /// the kind of layer and overrides fan_in_fan_out, so that flag is used only if the model's family is
  /// unknown.
  bool has_inputs_first(const std::string& module) const {
    const std::string family = setting("model_type");
    if (family.empty()) return config_.flag("fan_in_fan_out");
    return (family == "gpt2" || family == "openai-gpt") && module + ".weight" != head_name;
  }

  void update(const std::string& module, const Factors& factors) {
    if (factors.a == nullptr || factors.b == nullptr)
      fail("'" + module + "' has only one of its two matrices");
    const TensorView* weight = find_in_base(module + ".weight");
    if (weight == nullptr) fail("it adapts '" + module + "', but the base has no such layer");
    TensorSource source = derived_.source_of(*weight);
    if (source.update) fail("it adapts '" + weight->name + "' twice");
    LowRankUpdate& change = source.update.emplace(
        LowRankUpdate{*factors.a, *factors.b, 1, factors.is_of_embedding || has_inputs_first(module)});
    if (!change.fits(weight->shape))
      fail("the matrices of '" + module + "' are " + shape_text(change.a.shape) + " and " +
           shape_text(change.b.shape) + ", which do not fit the base's " + shape_text(weight->shape));
    change.scale = config_.scale_of(module, change.a.shape[0]);
    derived_.put(tensors_, std::string(weight->name), std::move(source));
  }

  const PeftConfig& config_;
  const SafetensorsFile& adapter_;
  const Settings& settings_;
  std::vector<TensorView>& tensors_;
  DerivedTensors& derived_;
  std::map<std::string, const TensorView*> replacements_;
  std::map<std::string, Factors> factors_; ///< by module
};

} // namespace

std::string without_peft_wrappers(std::string name) {
  if (name.starts_with(peft_prefix)) name.erase(0, peft_prefix.size());
  for (const std::string_view wrapper : {".base_layer.", ".modules_to_save."})
    if (const size_t at = name.find(wrapper); at != std::string::npos) name.erase(at, wrapper.size() - 1);
  return name;
}

void merge_peft_adapter(const PeftConfig& config, const SafetensorsFile& adapter, const Settings& settings,
                        std::vector<TensorView>& tensors, DerivedTensors& derived) {
  Merger(config, adapter, settings, tensors, derived).merge();
}

} // namespace fh::io
