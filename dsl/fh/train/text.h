// The entries that train a language model. A row may hold several examples end to end, and only some of their
// tokens may be trained. With the examples "a b c" and "d e", of which "c" and "e" are the replies:
//
//   tokens     a b c d e
//   starts     0 0 0 3 3
//   ignored    1 1 0 1 0
//
// Both of the latter are optional. Their zeros make a row one text, which is trained whole.
#pragma once

#include "fh/train/training.h"

namespace fh {

struct TextTraining {
  Training training = {};
  Bounds length = {2, 8};  ///< the tokens in a row
  bool recomputes = false; ///< The backward pass computes each layer again, instead of keeping its values.
};

/// Returns nothing unless the setting `training` is true. Rows have `train.length` tokens, or without that
/// any number up to 256.
inline std::optional<TextTraining> read_text_training(Settings& s, int64_t context) {
  if (!s.flag("training", false)) return std::nullopt;
  const bool is_fixed = s.has("train.length");
  const int64_t length = s.size("train.length", std::min<int64_t>(context, 256));
  require(length >= 2 && length <= context, "the setting 'train.length' must be from 2 to the context of ",
          context, ", but is ", length);
  return TextTraining{read_training(s, 8), {is_fixed ? length : 2, length}, s.flag("train.recompute", false)};
}

/// Holds a batch of packed rows. A model must let no token see another example.
struct TextRows {
  Tensor tokens;    ///< i32[batch, T]
  Tensor positions; ///< likewise: each token's place in its own example
  Tensor mask;      ///< bool[batch, 1, T, T], for causal attention
  Pass pass;
  bool recomputes = false;

  /// Returns `run(x)`. With `train.recompute` the backward pass keeps only `x`.
  template <typename Layer>
  constexpr Tensor layer(const Operand& x, Layer run) const {
    if (recomputes) return recompute(x, run);
    return run(Tensor(x));
  }
};

namespace detail {

constexpr TextRows packed_rows(const Tensor& tokens, const Pass& pass, bool recomputes) {
  const Tensor places = positions(tokens, -1);
  const Tensor starts = minimum(maximum(pass.entry.optional_input("starts", i32, tokens.shape()), 0), places);
  return {tokens, places - starts, places >= unsqueeze(unsqueeze(starts, 1), -1), pass, recomputes};
}

/// Each token is the label of the one before it. The last of a row has none.
constexpr Tensor next_token_loss(const Tensor& logits, const Tensor& tokens, const Tensor& is_ignored) {
  const Tensor labels = slice(where(is_ignored, ignored_label, tokens), 1, 1, tokens.extent(1));
  return cross_entropy(logits, pad(labels, 1, 0, 1, ignored_label));
}

} // namespace detail

/// Trains a language model by the cross-entropy of each next token. `logits_of(rows)` maps TextRows to
/// [batch, T, vocabulary]. A model that cannot keep examples apart takes `(tokens, dropout)` or
/// `(tokens, pass)` instead, and each example then has a row of its own.
template <typename Logits>
constexpr void add_text_training(Model& m, const TextTraining& options, Logits logits_of,
                                 Site site = Site::current()) {
  const Attribution here(m.declarations().graph.helper, site);
  Dim length = options.length.max;
  if (options.length.min != options.length.max) length = m.dim("row", options.length);
  add_training(m, options.training, [&](const Pass& pass) {
    const Tensor tokens = pass.entry.input("tokens", i32, {pass.batch, length});
    const Tensor is_ignored = pass.entry.optional_input("ignored", boolean, tokens.shape());
    if constexpr (std::is_invocable_v<Logits&, const TextRows&>) {
      const TextRows rows = detail::packed_rows(tokens, pass, options.recomputes);
      return detail::next_token_loss(logits_of(rows), tokens, is_ignored | (rows.positions == 0));
    } else {
      require(!options.recomputes, "train.recompute needs a model that takes TextRows");
      if constexpr (std::is_invocable_v<Logits&, const Tensor&, const nn::Dropout&>)
        return detail::next_token_loss(logits_of(tokens, pass.dropout), tokens, is_ignored);
      else
        return detail::next_token_loss(logits_of(tokens, pass), tokens, is_ignored);
    }
  });
}

} // namespace fh
