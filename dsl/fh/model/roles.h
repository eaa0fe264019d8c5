// A program's commands call entries by the names that docs/models.md and docs/training.md give. The compiler
// knows no name, only the role that is declared here for it.
#pragma once

#include <string_view>

namespace fh::detail {

/// Gives a case of `Fh_Role` in compiler/ir/dialect.td.
constexpr std::string_view role_of_entry(std::string_view name) {
  if (name == "next") return "next_token";
  if (name == "logits") return "all_tokens";
  if (name == "embed" || name == "score") return "text_encoder";
  if (name == "encode_source") return "source_encoder";
  for (const std::string_view own : {"train", "evaluate", "predict", "spectrogram", "prepare_image"})
    if (name == own) return own;
  return "none";
}

} // namespace fh::detail
