#include "runtime/generate/reply.h"

namespace fh::host {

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

void require_valid(const ReplyRules& rules) {
  if (rules.max_tokens < 0) throw language::Error("max_tokens is negative");
  language::require_valid(rules.penalties);
  language::require_valid_stops(rules.stops);
}

Reply::Reply(const language::Codec& codec, int64_t context, Prompt prompt, ReplyRules rules,
             language::Sampler& sampler, language::TokenGuide* guide)
    : prompt_length(std::ssize(prompt.tokens)), codec_(codec), context_(context),
      shorten_(std::move(prompt.shorten)), rules_(std::move(rules)), sampler_(sampler), guide_(guide),
      penalties_(rules_.penalties, prompt.tokens),
      decoder_(codec.tokenizer(), {.continues_text = prompt.continues_text}), stops_(rules_.stops) {
  tokens = std::move(prompt.tokens);
  may_be_guessed = rules_.speculates;
  if (guide_ != nullptr) guide_->restart();
  if (rules_.max_tokens == 0) ending = Ending::max_tokens;
}

int64_t Reply::needed_logits() const {
  const bool needs_all = guide_ != nullptr || penalties_.is_active() || rules_.top_logprobs;
  return needs_all ? 0 : sampler_.needed_logits();
}

std::optional<language::TokenId> Reply::choose(const Logits& logits) {
  const std::span<const float> values = penalties_.applied_to(logits.values);
  return guide_ != nullptr ? guide_->sample(sampler_, values) : sampler_.sample(values, logits.tokens);
}

std::optional<Ending> Reply::take(language::TokenId token, const Logits& logits) {
  sampled_.push_back(token);
  penalties_.count(token);
  Piece& piece = pieces_.emplace_back(Piece{token, stops_.push(decoder_.push(token))});
  if (rules_.top_logprobs)
    piece.logprobs = language::log_probabilities(logits.values, token, *rules_.top_logprobs);
  // A stop string cannot span a control token, so the text before one is released, and stays in order.
  const bool is_control = codec_.tokenizer().is_control(token);
  if (is_control) piece.text += stops_.finish();
  text.append(piece.text, true);
  if (is_control) text.append(codec_.tokenizer().bytes(token), false);

  if (stops_.has_matched()) return Ending::stop_string;
  if (guide_ != nullptr && guide_->is_closed()) return Ending::end_token;
  if (length() >= rules_.max_tokens) return Ending::max_tokens;
  tokens.push_back(token);
  return make_room() ? std::nullopt : std::optional(Ending::full_context);
}

bool Reply::make_room() {
  if (std::ssize(tokens) <= context_) return true;
  std::optional<Tokens> shorter = shorten_ ? shorten_(length()) : std::nullopt;
  if (!shorter) return false;
  tokens = std::move(*shorter);
  tokens.insert(tokens.end(), sampled_.begin(), sampled_.end());
  return true;
}

void Reply::end(Ending reason) {
  std::string rest = stops_.push(decoder_.finish());
  rest += stops_.finish();
  text.append(rest, true);
  if (!rest.empty()) pieces_.push_back({std::nullopt, std::move(rest)});
  ending = reason;
}

bool Reply::advance(const Logits& logits) {
  const std::optional<language::TokenId> token = choose(logits);
  const bool is_over = !token || (codec_.is_end_token(*token) && !rules_.ignores_end_tokens);
  if (const std::optional<Ending> reason = is_over ? Ending::end_token : take(*token, logits)) end(*reason);
  return !ending;
}

void stream_reply(Scheduler& scheduler, Reply& reply,
                  const std::function<void(const Reply::Piece&)>& listener) {
  if (!reply.ending) scheduler.add(reply);
  try {
    while (reply.is_scheduled) {
      scheduler.step();
      for (const Reply::Piece& piece : reply.take_pieces()) listener(piece);
    }
  } catch (...) {
    scheduler.remove(reply);
    throw;
  }
  if (reply.failure) std::rethrow_exception(reply.failure);
}

} // namespace fh::host
