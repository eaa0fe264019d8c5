// Prefix caching: the state holds the tokens that were fed, and a new prompt feeds only those after the
// common prefix. If the state holds A B C and the prompt is A B D, a transformer sets `past` to 2 and feeds
// D. A recurrent model cannot step back, so it is reset and feeds all three. So does a model whose
// cache is a ring, if it has to go back further than it declares that it can.
#include "runtime/generate/language_model.h"

#include <algorithm>
#include <utility>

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
    if (index == *count) continue;
    const fh_size& size = model.sizes[index];
    if (for_every_token || std::string_view(size.name) != "past")
      refuse(its + "reads the size '" + size.name + "', which the protocol does not set");
    if (size.min != 0) refuse("the size 'past' must start at 0");
    result.past_size = index;
    result.context = size.max + 1;
  }
  return result;
}

TokenConsumer consumer_of(const std::shared_ptr<Session>& session) {
  return {&session->model(),
          [session](const fh_entry& entry, const Sizes& sizes, const void* tokens, void* logits) {
            session->call(entry, sizes, {&tokens, 1}, {&logits, 1});
            return true;
          },
          [session] { session->reset_state(); }};
}

} // namespace

TokenEntry TokenEntry::next_of(const fh_model& model) {
  TokenEntry next = token_entry(model, "next", false);
  for (const fh_variable& variable : variables_of(model))
    if (std::string_view(variable.tensor.name) == "rewind.positions" && variable.tensor.rank == 1)
      next.reach = variable.tensor.shape[0].constant - 1;
  if (model.sizes[next.count_size].min > 1) refuse("entry 'next' does not take a single token");
  return next;
}

TokenEntry TokenEntry::logits_of(const fh_model& model) { return token_entry(model, "logits", true); }

LanguageModel::LanguageModel(TokenConsumer consumer)
    : consumer_(std::move(consumer)), next_(TokenEntry::next_of(*consumer_.model)),
      sizes_(consumer_.model->size_count), logits_(next_.vocabulary),
      top_k_head_(
          find_named(table(consumer_.model->entries, consumer_.model->entry_count), top_k_head_entry)) {}

LanguageModel::LanguageModel(Session session)
    : LanguageModel(consumer_of(std::make_shared<Session>(std::move(session)))) {}

void LanguageModel::keep_likeliest(int64_t count) {
  if (top_k_head_ == nullptr) return;
  const int64_t size = bare_size(top_k_head_->outputs[0].shape[0]).value_or(0);
  sizes_[size] = count <= consumer_.model->sizes[size].max ? count : 0;
  kept_tokens_.resize(sizes_[size]);
  logits_.resize(kept_tokens_.empty() ? next_.vocabulary : count);
}

bool LanguageModel::call_top_k_head(std::span<const language::TokenId> tokens) {
  struct Listed {
    float token, logit;
  };
  std::vector<Listed> list(kept_tokens_.size());
  if (!consumer_.call(*top_k_head_, sizes_, tokens.data(), list.data())) return false;
  std::ranges::sort(list, {}, &Listed::token);
  for (size_t i = 0; i < list.size(); ++i) {
    kept_tokens_[i] = static_cast<language::TokenId>(list[i].token);
    logits_[i] = list[i].logit;
  }
  return true;
}

std::span<const float> LanguageModel::predict(std::span<const language::TokenId> tokens) {
  // The last token is always fed, since only its logits are kept.
  const auto differs = std::mismatch(tokens.begin(), tokens.end() - 1, seen_.begin(), seen_.end()).first;
  rewind(differs - tokens.begin());
  return append(tokens.subspan(seen_.size()));
}

std::span<const float> LanguageModel::append(std::span<const language::TokenId> tokens) {
  seen_.insert(seen_.end(), tokens.begin(), tokens.end());
  while (fed_ < seen_.size()) {
    const auto chunk = std::span(seen_).subspan(fed_, std::min<size_t>(seen_.size() - fed_, next_.max_count));
    furthest_ = std::max(fed_ == 0 ? 0 : furthest_, fed_ + chunk.size());
    sizes_[next_.count_size] = std::ssize(chunk);
    if (next_.past_size) sizes_[*next_.past_size] = static_cast<int64_t>(fed_);
    const bool is_fed = kept_tokens_.empty()
                            ? consumer_.call(*next_.entry, sizes_, chunk.data(), logits_.data())
                            : call_top_k_head(chunk);
    fed_ = is_fed ? fed_ + chunk.size() : 0;
  }
  return logits_;
}

void LanguageModel::rewind(size_t count) {
  if (count >= seen_.size()) return;
  seen_.resize(count);
  fed_ = std::min(fed_, count);
  if (next_.past_size && std::cmp_less_equal(furthest_ - fed_, next_.reach)) return;
  fed_ = 0;
  // A model with `past` starts anew when that is 0.
  if (!next_.past_size) consumer_.reset_state();
  append({});
}

} // namespace fh::host
