#include "runtime/generate/reply.h"

#include "runtime/text/schema/constraint.h"
#include "runtime/text/stream_decoder.h"

namespace fh::host {
namespace {

std::optional<language::TokenId> choose_token(const LanguageModel& model, language::Sampler& sampler,
                                              std::span<const float> logits,
                                              language::schema::Constraint* constraint) {
  return constraint != nullptr ? constraint->sample(sampler, logits)
                               : sampler.sample(logits, model.kept_tokens());
}

/// A constraint may rule out any of the likeliest tokens, and so needs all logits.
void begin_reply(LanguageModel& model, const language::Sampler& sampler,
                 language::schema::Constraint* constraint) {
  model.keep_likeliest(constraint != nullptr ? 0 : sampler.needed_logits());
  if (constraint != nullptr) constraint->restart();
}

} // namespace

std::optional<std::string> overflow_of(const std::string& what, const Tokens& tokens, int64_t context) {
  if (std::ssize(tokens) <= context) return std::nullopt;
  return what + " takes " + std::to_string(tokens.size()) + " tokens, over the context of " +
         std::to_string(context) + "; shorten it, or rebuild with a larger --context";
}

Prompt checked_prompt(Tokens tokens, bool continues_text, int64_t context) {
  if (tokens.empty()) throw std::runtime_error("the prompt is empty: the tokenizer has no tokens for it");
  if (const auto overflow = overflow_of("the prompt", tokens, context)) throw std::runtime_error(*overflow);
  return {std::move(tokens), continues_text};
}

Reply sample_reply(LanguageModel& model, const language::Codec& codec, language::Sampler& sampler,
                   const Prompt& prompt, int64_t max_tokens, const Listener& listener,
                   language::schema::Constraint* constraint) {
  language::StreamDecoder decoder(codec.tokenizer(), {.continues_text = prompt.continues_text});
  Tokens sampled;
  Reply reply;
  begin_reply(model, sampler, constraint);

  // This gives no logits if the context is full and the prompt cannot be shortened.
  const auto next_logits = [&]() -> std::span<const float> {
    if (sampled.empty()) return model.predict(prompt.tokens);
    if (model.room() > 0) return model.append({&sampled.back(), 1});
    std::optional<Tokens> tokens = prompt.shorten ? prompt.shorten(std::ssize(sampled)) : std::nullopt;
    if (!tokens) return {};
    tokens->insert(tokens->end(), sampled.begin(), sampled.end());
    return model.predict(*tokens);
  };
  const auto step = [&]() -> std::optional<Ending> {
    if (constraint != nullptr && constraint->is_closed()) return Ending::end_token;
    if (std::ssize(sampled) >= max_tokens) return Ending::max_tokens;
    const std::span<const float> logits = next_logits();
    if (logits.empty()) return Ending::full_context;
    const std::optional<language::TokenId> chosen = choose_token(model, sampler, logits, constraint);
    if (!chosen || codec.is_end_token(*chosen)) return Ending::end_token;
    const language::TokenId token = *chosen;
    const std::string piece = decoder.push(token);
    sampled.push_back(token);
    reply.text.append(piece, true);
    if (codec.tokenizer().is_control(token)) reply.text.append(codec.tokenizer().bytes(token), false);
    return listener(token, piece) ? std::nullopt : std::optional(Ending::by_listener);
  };

  std::optional<Ending> ending;
  while (!ending) ending = step();
  reply.ending = *ending;
  if (ending == Ending::by_listener) return reply;
  const std::string rest = decoder.finish();
  reply.text.append(rest, true);
  listener(std::nullopt, rest);
  return reply;
}

} // namespace fh::host
