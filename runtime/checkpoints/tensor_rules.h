// What a model says about the tensors of a checkpoint. dsl/fh/formats/tensor_rules.h explains each kind of
// rule.
#pragma once

#include "runtime/checkpoints/gguf_names.h"

namespace fh::io {

struct TensorRule {
  std::string kind; ///< the name of the function of TensorRules that made it
  std::string pattern;
  std::string name;
  int64_t rows = 0;

  /// The rule's `name` for a tensor that fits its pattern, as it is or as files of HCT spell it.
  std::optional<std::string> name_for(std::string_view tensor) const;
};

struct TensorNames {
  std::vector<TensorRule> rules;
  GgufNames in_gguf;
};

TensorNames tensor_names_of(const fh_model& model);

} // namespace fh::io
