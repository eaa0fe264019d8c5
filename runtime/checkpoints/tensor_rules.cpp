#include "runtime/checkpoints/tensor_rules.h"

#include "runtime/checkpoints/hct.h"

namespace fh::io {
namespace {

std::optional<std::string> substituted(std::string_view tensor, std::string_view pattern, std::string name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return tensor == pattern ? std::optional(name) : std::nullopt;
  const size_t fixed = pattern.size() - 1;
  if (tensor.size() < fixed || !tensor.starts_with(pattern.substr(0, star)) ||
      !tensor.ends_with(pattern.substr(star + 1)))
    return std::nullopt;
  if (const size_t place = name.find('*'); place != std::string::npos)
    name.replace(place, 1, tensor.substr(star, tensor.size() - fixed));
  return name;
}

} // namespace

std::optional<std::string> TensorRule::name_for(std::string_view tensor) const {
  if (auto found = substituted(tensor, pattern, name)) return found;
  if (tensor.find('.') != std::string_view::npos) return std::nullopt;
  return substituted(tensor, hct_name(pattern), hct_name(name));
}

TensorNames tensor_names_of(const fh_model& model) {
  TensorNames names;
  for (const fh_tensor_rule& rule : std::span(model.tensor_rules, model.tensor_rule_count))
    names.rules.push_back({rule.kind, rule.pattern, rule.name, rule.rows});
  for (const fh_gguf_name& row : std::span(model.gguf_names, model.gguf_name_count))
    names.in_gguf[row.parameter] = {row.name, row.paired_rows};
  return names;
}

} // namespace fh::io
