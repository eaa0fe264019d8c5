// The part of Checkpoint that brings its tensors under a model's names, and finds those that are left over.
#include "runtime/checkpoints/checkpoint.h"

#include "runtime/support/reals.h"

#include <algorithm>
#include <set>
#include <utility>

namespace fh::io {
namespace {

bool have_equal_values(const TensorView& a, const TensorView& b) {
  if (a.shape != b.shape) return false;
  if (a.type == b.type) return as_text(a.bytes) == as_text(b.bytes);
  const std::optional<fh_dtype> a_type = find_dtype(a.type), b_type = find_dtype(b.type);
  if (!a_type || !b_type || !is_real(*a_type) || !is_real(*b_type)) return false;
  for (int64_t i = 0, count = element_count(a.shape); i < count; ++i)
    if (load_real(a.bytes, *a_type, i) != load_real(b.bytes, *b_type, i)) return false;
  return true;
}

std::string without_digits(std::string name) {
  std::erase_if(name, [](char character) { return character >= '0' && character <= '9'; });
  return name;
}

} // namespace

void Checkpoint::rename(TensorNames names) {
  rules_ = names.rules;
  if (base_) {
    // Only the base is renamed, since the trained tensors have the model's names already. Ties are checked in
    // the base too, because training may have changed one of the two tensors.
    base_->rename(names);
    untied_ = base_->untied_;
    return adapter_ ? show_adapter(names) : show_base();
  }
  untied_.clear();
  for (const TensorRule& rule : rules_)
    if (rule.kind == "tie")
      tie(rule.pattern, rule.name);
    else if (rule.kind == "stack")
      stack_experts(rule);
    else if (rule.kind == "split_stack" || rule.kind == "split_alternate")
      split_stacks(rule);
    else if (rule.kind == "transpose_stack")
      transpose_stacks(rule);
    else if (rule.kind == "rename" || (rule.kind == "split" && !parts_.empty()))
      for (const TensorView& tensor : std::vector(tensors_))
        if (const std::optional<std::string> name = rule.name_for(tensor.name);
            name && find(*name) == nullptr)
          rule.kind == "rename" ? move_tensor(tensor, *name) : split_off(tensor, *name, rule.rows);

  if (parts_.empty()) return;
  gguf_names_ = std::move(names.in_gguf);
  std::map<std::string_view, std::string_view> own_names;
  for (const auto& [own, in_file] : gguf_names_) own_names[in_file.name] = own;
  for (TensorView& tensor : tensors_)
    if (const auto own = own_names.find(tensor.name); own != own_names.end()) {
      derived_.rename(tensor.name, std::string(own->second));
      tensor.name = own->second;
    }
  sort_tensors();
}

void Checkpoint::move_tensor(const TensorView& tensor, const std::string& name) {
  TensorSource source = derived_.source_of(tensor);
  derived_.remove(tensors_, std::string(tensor.name));
  derived_.put(tensors_, name, std::move(source));
}

void Checkpoint::split_off(const TensorView& fused, const std::string& name, int64_t rows) {
  if (fused.shape.empty() || rows <= 0 || fused.shape[0] < rows || fused.bytes.size() % fused.shape[0] != 0)
    throw std::runtime_error(path_.string() + ": tensor '" + fused.name + "' does not have the rows of '" +
                             name + "'");
  const size_t taken_bytes = fused.bytes.size() / fused.shape[0] * rows;
  TensorView part{name, fused.type, fused.shape, fused.bytes.first(taken_bytes)};
  TensorView rest{fused.name, fused.type, fused.shape, fused.bytes.subspan(taken_bytes)};
  part.shape[0] = rows;
  rest.shape[0] -= rows;
  derived_.remove(tensors_, fused.name);
  tensors_.push_back(std::move(part));
  if (rest.shape[0] > 0) tensors_.push_back(std::move(rest));
  sort_tensors();
}

void Checkpoint::tie(const std::string& copy_name, const std::string& parameter_name) {
  const TensorView* copy = find(copy_name);
  const TensorView* parameter = find(parameter_name);
  if (copy == nullptr) return;
  if (parameter == nullptr) {
    // A copy that an adapter has changed no longer has the parameter's values.
    if (derived_.find(copy->name) == nullptr) move_tensor(*copy, parameter_name);
    return;
  }
  const TensorView first = loaded(*copy);
  const std::vector<std::byte> kept_for_first = std::exchange(in_hand_, {});
  if (!have_equal_values(first, loaded(*parameter))) untied_.push_back(copy_name);
  evict(copy->bytes);
  evict(parameter->bytes);
}

std::string Checkpoint::check_unused(std::span<const std::string> parameters) const {
  std::set<const TensorView*> used;
  for (const std::string& name : parameters) used.insert(find(name));
  for (const TensorRule& rule : rules_) {
    if (rule.kind != "tie") continue;
    const TensorView* copy = find(rule.pattern);
    if (!used.contains(copy) && std::ranges::count(untied_, rule.pattern) != 0)
      throw std::runtime_error(
          path_.string() + ": tensor '" + rule.pattern + "' differs from '" + rule.name +
          "', but the model was built with the two tied; build it again with these weights");
    used.insert(copy);
  }

  const auto is_unused = [&](const TensorView& tensor) {
    const auto skips = [&](const TensorRule& rule) {
      return rule.kind == "skip" && rule.name_for(tensor.name);
    };
    return !used.contains(&tensor) && !tensor.name.starts_with(trained::prefix) &&
           std::ranges::none_of(rules_, skips);
  };
  for (const TensorView& tensor : tensors_)
    if (is_adapter_matrix(tensor.name) && is_unused(tensor))
      throw std::runtime_error(path_.string() + " has the adapter '" + tensor.name +
                               "', and the model has none there (see lora.targets)");
  const auto first = std::ranges::find_if(tensors_, is_unused);
  if (first == tensors_.end()) return {};
  std::string message = "the model does not use " +
                        std::to_string(std::ranges::count_if(tensors_, is_unused)) + " of the tensors in " +
                        path_.string() + ", such as '" + first->name + "'";
  // The checkpoint of a deeper model has every tensor that this one needs, and would give nonsense.
  std::set<std::string> kinds;
  for (const std::string& name : parameters) kinds.insert(without_digits(name));
  const auto is_further_layer = [&](const TensorView& tensor) {
    return is_unused(tensor) && kinds.contains(without_digits(tensor.name));
  };
  if (std::ranges::count(rules_, "skip", &TensorRule::kind) == 0 &&
      std::ranges::none_of(tensors_, is_further_layer))
    return message;
  throw std::runtime_error(message + "; they belong to another model, or to this one with other settings");
}

} // namespace fh::io
