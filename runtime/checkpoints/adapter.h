// A LoRA adapter by itself, from any of the three kinds of file, in the form that a model's `nn::linear`
// takes: one rank and one scale. A layer of a lower rank is filled up with zeros, and one of another scale
// has the difference in its B.
#pragma once

#include "runtime/checkpoints/derived_tensors.h"
#include "runtime/checkpoints/safetensors.h"
#include "runtime/checkpoints/tensor_rules.h"

namespace fh::io {

/// Whether a side file says how the model is run, and so is no part of a tokenizer that replaces the base's.
inline bool describes_model(std::string_view name) {
  return name.ends_with("config.json")
             ? name != "tokenizer_config.json"
             : name == "modules.json" || name == "config_sentence_transformers.json";
}

inline constexpr std::string_view adapter_a_suffix = ".lora_A.weight", adapter_b_suffix = ".lora_B.weight",
                                  adapter_scale_name = "lora_scale";

/// How a GGUF file marks and spells an adapter.
namespace gguf_adapter {
inline constexpr const char *kind_key = "general.type", *kind = "adapter", *type_key = "adapter.type",
                            *type = "lora", *alpha_key = "adapter.lora.alpha";
inline constexpr std::string_view a_suffix = ".weight.lora_a", b_suffix = ".weight.lora_b";
} // namespace gguf_adapter

struct Adapter {
  enum class Kind : uint8_t { fhc, peft, gguf };

  struct Matrix {
    TensorView view(std::string name) const {
      return {std::move(name), "f32", shape, std::as_bytes(std::span(values))};
    }

    Shape shape;
    std::vector<float> values;
  };
  /// A is [rank, inputs] and B is [outputs, rank]. For a stack of experts both have one more axis in front.
  struct Layer {
    Matrix a;
    Matrix b;
  };

  /// Gives nothing for any other checkpoint. Throws, with the name, at whatever is not plain LoRA.
  static std::optional<Adapter> open(const std::filesystem::path& path);

  /// Renames the layers and reorders their rows to suit a model. A layer that the model lacks keeps its name.
  void rename(const TensorNames& names);
  /// Pads every layer with zeros up to the rank `wanted`. Throws if that is lower than the present rank.
  void raise_rank(int64_t wanted);
  /// Lists the parameters that it gives a model. Their bytes last until it changes.
  std::vector<TensorView> tensors() const;
  /// Gives the text file that applies with this adapter. `of_base` is the base's file of that name.
  std::optional<std::string> text_file(std::string_view name, std::optional<std::string> of_base) const;

  Kind kind = Kind::fhc;
  std::filesystem::path path;
  std::vector<std::filesystem::path> files;
  std::optional<std::filesystem::path> base; ///< the checkpoint that it names, if that is on this machine
  Metadata metadata;                         ///< It has the base's fingerprint, if fhc wrote the file.
  std::map<std::string, std::string, std::less<>> text_files;
  std::map<std::string, Layer> layers;
  int64_t rank = 0;
  std::vector<float> scale = {1}; ///< It is one number, on the heap so that its view survives a move.
};

/// Throws if a GGUF base has this layer's rows or columns in another order than PEFT expects.
void require_same_order_as_peft(const std::string& layer, const TensorNames& names);

} // namespace fh::io
