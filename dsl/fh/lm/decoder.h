// The entries of a language model, given the function of its layers.
#pragma once

#include "fh/lm/layers.h"

namespace fh::detail {

constexpr Tensor embed_tokens(DecoderPass& pass, const Operand& tokens) {
  const Attribution here(tokens, "add_decoder");
  const lm::Config& c = pass.config;
  // A packed file holds the parameters in the order of their declaration, and RoPE's divisors lie first.
  if (c.attention.rope) pass.rotations_of(*c.attention.rope);
  const Scope scope = pass.model.root() / "model.embed_tokens";
  const Tensor rows = nn::embedding(scope, tokens, c.vocabulary, c.width, Fill::normal(0.02));
  if (c.embedding_scale == 1) return rows;
  return rows * c.embedding_scale;
}

/// An entry with a cache gives the logits of its last token alone.
constexpr Tensor to_logits(const DecoderPass& pass, const Operand& hidden) {
  const Attribution here(hidden, "add_decoder");
  const lm::Config& c = pass.config;
  const Scope root = pass.model.root();
  const Tensor normed =
      lm::rms_norm(root / "model.norm", pass.cache ? at(hidden, 0, -1) : Tensor(hidden), c.norm);
  Tensor logits = nn::head(root / (c.tied ? "model.embed_tokens" : "lm_head"), normed, c.vocabulary);
  if (c.logit_divisor != 1) logits = logits / c.logit_divisor;
  if (c.logit_cap != 0) logits = tanh(logits / c.logit_cap) * c.logit_cap;
  if (!pass.reach) return logits;
  return nn::limit_rewind(root, logits, *pass.cache, pass.count(), *pass.reach);
}

} // namespace fh::detail

namespace fh::lm {

/// Adds the entries `next` and `logits`, and those of training if the settings ask for them. They embed the
/// tokens, call `x = run_layer(layer, x)` for each Layer, and end with a norm and the head.
template <typename RunLayer>
constexpr void add_decoder(Model& m, const Config& c, RunLayer run_layer, Site site = Site::current()) {
  const Attribution here(m.declarations().graph.helper, site);
  m.store_parameters_as(c.storage);
  m.adapt(c.adapters);
  if (c.training) m.widen_parameters();
  const auto logits_of = [&](const Tensor& tokens, const std::optional<nn::Cache>& cache,
                             const TextRows* rows) {
    detail::DecoderPass pass{m, c, tokens, cache, rows};
    Tensor x = detail::embed_tokens(pass, {tokens, site});
    for (int64_t i = 0; i < c.layers; ++i) {
      const Layer layer(m.root() / "model.layers" / i, i, pass);
      const auto run = [&](const Tensor& input) -> Tensor { return run_layer(layer, input); };
      if (rows != nullptr)
        x = rows->layer({x, site}, run);
      else
        x = run(x);
      x = named(layer, {x, site});
    }
    return Operand(detail::to_logits(pass, {x, site}), site);
  };

  const Entry next = m.entry("next", site);
  const Tensor chunk = next.input("tokens", i32, {m.dim("chunk", {.max = c.chunk}, site)}, site);
  const nn::Cache cache{next, m.dim("past", {.min = 0, .max = c.context - 1}, site), c.context, c.cache};
  next.output("logits", logits_of(chunk, cache, nullptr));

  const Entry logits = m.entry("logits", site);
  const Tensor tokens = logits.input("tokens", i32, {m.dim("length", {.max = c.context}, site)}, site);
  logits.output("logits", logits_of(tokens, std::nullopt, nullptr));

  if (!c.training) return;
  const auto logits_of_rows = [&](const TextRows& rows) -> Tensor {
    return logits_of(rows.tokens, std::nullopt, &rows);
  };
  add_text_training(m, *c.training, logits_of_rows, site);
}

} // namespace fh::lm
