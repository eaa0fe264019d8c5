// Views of a model's C tables as spans, for range-based loops.
#pragma once

#include "runtime/core/runtime.h"
#include "runtime/support/tensor.h"

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace fh::host {

/// A value for each of a model's run-time sizes, indexed like fh_model::sizes.
using Sizes = std::vector<int64_t>;

template <class T>
std::span<const T> table(const T* rows, int64_t count) {
  return {rows, static_cast<size_t>(count)};
}

/// Begins the names of the entries that `fhc build --trace` puts after the model's own; see trace.h.
inline constexpr std::string_view traced_prefix = "(traced) ";

/// For a GPU, fhc adds this clone of a language model's `next`. Its one output is f32[size, 2]: the likeliest
/// tokens, each with its logit.
inline constexpr std::string_view top_k_head_entry = "(top-k head) next", top_k_head_size = "fh_top_k";

/// For a CPU, fhc adds this form of `next`, which gives a row of logits for each of its tokens.
inline constexpr std::string_view draft_entry = "(draft) next";

/// If a language model has state of this name, `past` can go back only by one less than its length.
inline constexpr std::string_view rewind_state = "rewind.positions";

/// With `fhc build --slots`, this size says which slot's state an entry works on.
inline constexpr std::string_view slot_size = "slot";

/// With `fhc build --slots`, fhc adds an entry that does the work of `next` for several sequences. It takes
/// their tokens in one list, and gives a row of logits for each. Those with a single token must come first.
namespace batch {
inline constexpr std::string_view entry = "(batch) next";
/// The call has these sizes: its tokens, its sequences, and how many of those have a single token.
inline constexpr std::string_view rows = "fh_rows", sequences = "fh_sequences", singles = "fh_singles";
/// Each sequence has those sizes and the sizes of `next`, and also its number and the place of its first
/// token.
inline constexpr std::string_view sequence = "fh_sequence", first_row = "fh_first_row";
} // namespace batch

/// The sizes that fhc adds for its own entries begin with this.
inline constexpr std::string_view own_size_prefix = "fh_";

/// A program has these two if its `evaluate` divides by counts of labels. The first gives each count per row.
/// The second takes those of a whole data set after its inputs, which makes its loss a mean over the rows.
inline constexpr std::string_view label_counts_entry = "(label counts) evaluate",
                                  counted_evaluation_entry = "(counted) evaluate";

/// The model's own entries, without those that fhc has put after them.
inline auto entries_of(const fh_model& model) {
  const auto is_clone = [](std::string_view name) {
    return name.starts_with(traced_prefix) || name == top_k_head_entry || name == label_counts_entry ||
           name == counted_evaluation_entry || name == batch::entry || name == draft_entry;
  };
  int64_t own = model.entry_count;
  while (own > 0 && is_clone(model.entries[own - 1].name)) --own;
  return table(model.entries, own);
}
inline auto parameters_of(const fh_model& model) { return table(model.parameters, model.parameter_count); }
inline auto folds_of(const fh_model& model) {
  return model.folding != nullptr ? table(model.folding->folds, model.folding->fold_count)
                                  : std::span<const fh_fold>();
}
inline auto sources_of(const fh_fold& fold) { return table(fold.sources, fold.packer->input_count); }
inline auto settings_of(const fh_model& model) { return table(model.settings, model.setting_count); }
inline auto variables_of(const fh_model& model) { return table(model.variables, model.variable_count); }
inline auto inputs_of(const fh_entry& entry) { return table(entry.inputs, entry.input_count); }
inline auto outputs_of(const fh_entry& entry) { return table(entry.outputs, entry.output_count); }
inline auto sizes_of(const fh_entry& entry) { return table(entry.sizes, entry.size_count); }
inline auto extents_of(const fh_tensor& tensor) { return table(tensor.shape, tensor.rank); }
inline fh_dtype dtype_of(const fh_tensor& tensor) { return static_cast<fh_dtype>(tensor.dtype); }

inline bool is_trained(const fh_variable& variable) { return variable.initial >= 0; }

inline std::vector<std::string> parameter_names_of(const fh_model& model) {
  std::vector<std::string> names;
  for (const fh_parameter& parameter : parameters_of(model)) names.emplace_back(parameter.tensor.name);
  return names;
}

inline std::vector<std::string> required_input_names(const fh_entry& entry) {
  std::vector<std::string> names;
  for (const fh_tensor& input : inputs_of(entry))
    if (input.is_optional == 0) names.emplace_back(input.name);
  return names;
}

template <class T>
std::vector<std::string> names_of(std::span<const T> rows) {
  std::vector<std::string> names;
  names.reserve(rows.size());
  for (const T& row : rows) names.emplace_back(row.name);
  return names;
}

/// Gives the row of that name, or null if there is none.
template <class T>
const T* find_named(std::span<const T> rows, std::string_view name) {
  for (const T& row : rows)
    if (name == row.name) return &row;
  return nullptr;
}

inline io::Shape shape_of(const fh_tensor& tensor, const Sizes& sizes = {}) {
  io::Shape shape;
  for (const fh_extent& extent : extents_of(tensor)) shape.push_back(fh_evaluate(&extent, sizes.data()));
  return shape;
}

inline int64_t bytes_of(const fh_tensor& tensor, const Sizes& sizes = {}) {
  return io::element_count(shape_of(tensor, sizes)) * io::element_bytes(dtype_of(tensor));
}

/// Gives a text such as "f32[T, 49152]".
inline std::string type_text(const fh_tensor& tensor) {
  std::string extents;
  for (const fh_extent& extent : extents_of(tensor))
    extents += (extents.empty() ? "" : ", ") +
               (extent.term_count > 0 ? extent.text : std::to_string(extent.constant));
  return std::string(tensor.element != nullptr ? tensor.element : io::type_name(dtype_of(tensor))) + "[" +
         extents + "]";
}

} // namespace fh::host
