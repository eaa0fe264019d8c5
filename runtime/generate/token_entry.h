// The protocol by which the commands drive any language model. docs/dsl.md describes it.
#pragma once

#include "runtime/session/tables.h"
#include "runtime/text/token.h"

namespace fh::host {

using Tokens = std::vector<language::TokenId>;
using TokenSpan = std::span<const language::TokenId>;

/// An entry from `tokens` i32[N] to `logits` f32[vocabulary] or f32[N, vocabulary].
struct TokenEntry {
  /// These throw, saying what is amiss, if the model does not keep to the protocol.
  static TokenEntry next_of(const fh_model& model);
  static TokenEntry logits_of(const fh_model& model);

  const fh_entry* entry = nullptr;
  int64_t count_size = 0; // indices into the model's sizes
  std::optional<int64_t> past_size;
  int64_t max_count = 0;
  int64_t vocabulary = 0;
  int64_t context = INT64_MAX;
  /// `past` may go back to 0, or by this many tokens from the furthest that it has been.
  int64_t reach = INT64_MAX;
};

/// Whether `next` is the decoder of an encoder-decoder, and so attends to what `encode_source` has read.
inline bool needs_source(const fh_model& model) {
  return find_named(entries_of(model), "encode_source") != nullptr;
}

} // namespace fh::host
