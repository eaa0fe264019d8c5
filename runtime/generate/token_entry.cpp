#include "runtime/generate/token_entry.h"

#include <stdexcept>

namespace fh::host {
namespace {

/// The index of the size that the extent consists of, if it is no more than that.
std::optional<int64_t> bare_size(const fh_extent& extent) {
  if (extent.constant != 0 || extent.term_count != 1) return std::nullopt;
  const fh_term& term = extent.terms[0];
  if (term.coefficient != 1 || term.factor_count != 1) return std::nullopt;
  const fh_factor& factor = term.factors[0];
  return factor.offset == 0 && factor.divisor == 1 ? std::optional(factor.size) : std::nullopt;
}

bool is_only(std::span<const fh_tensor> tensors, std::string_view name, fh_dtype dtype, int64_t rank) {
  return tensors.size() == 1 && name == tensors[0].name && tensors[0].dtype == dtype &&
         tensors[0].rank == rank;
}

[[noreturn]] void refuse(const std::string& reason) {
  throw std::runtime_error("this command needs a language model, but " + reason);
}

TokenEntry token_entry(const fh_model& model, const std::string& name, bool for_every_token) {
  const fh_entry* entry = find_named(entries_of(model), name);
  if (entry == nullptr) refuse("the model has no entry '" + name + "'");
  const std::string its = "entry '" + name + "' ";

  const std::optional<int64_t> count =
      is_only(inputs_of(*entry), "tokens", FH_I32, 1) ? bare_size(entry->inputs[0].shape[0]) : std::nullopt;
  if (!count) refuse(its + "must have the one input 'tokens', i32[N] for a run-time size N");
  const std::span<const fh_tensor> outputs = outputs_of(*entry);
  if (!is_only(outputs, "logits", FH_F32, for_every_token ? 2 : 1) ||
      extents_of(outputs[0]).back().term_count != 0 ||
      (for_every_token && bare_size(outputs[0].shape[0]) != count))
    refuse(its + "must have the one output 'logits', f32[" + (for_every_token ? "N, " : "") + "vocabulary]");

  TokenEntry result{.entry = entry,
                    .count_size = *count,
                    .max_count = model.sizes[*count].max,
                    .vocabulary = extents_of(outputs[0]).back().constant};
  for (const int64_t index : sizes_of(*entry)) {
    const fh_size& size = model.sizes[index];
    if (index == *count || (model.slot_count > 0 && size.name == slot_size)) continue;
    if (for_every_token || std::string_view(size.name) != "past")
      refuse(its + "reads the size '" + size.name + "', which the protocol does not set");
    if (size.min != 0) refuse("the size 'past' must start at 0");
    result.past_size = index;
    result.context = size.max + 1;
  }
  return result;
}

} // namespace

TokenEntry TokenEntry::next_of(const fh_model& model) {
  TokenEntry next = token_entry(model, "next", false);
  for (const fh_variable& variable : variables_of(model))
    if (variable.tensor.name == rewind_state && variable.tensor.rank == 1)
      next.reach = variable.tensor.shape[0].constant - 1;
  if (!next.past_size) next.reach = 0;
  if (model.sizes[next.count_size].min > 1) refuse("entry 'next' does not take a single token");
  return next;
}

TokenEntry TokenEntry::logits_of(const fh_model& model) { return token_entry(model, "logits", true); }

} // namespace fh::host
