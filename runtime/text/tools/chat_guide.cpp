#include "runtime/text/tools/chat_guide.h"

namespace fh::language {
namespace {

using Section = ReplyReader::Section;

/// A model may put a few tokens of space between the parts of its reply.
constexpr int max_blank_tokens = 2;

} // namespace

void ChatGuide::restart() {
  reader_ = ReplyReader(plan_);
  forced_.clear();
  constraint_.reset();
  blank_tokens_ = 0;
  is_closed_ = false;
}

std::string ChatGuide::text_of(TokenId token) const {
  return schema::text_of(trie_.codec, token) + plan_.form.control_text(trie_.codec.tokenizer(), token);
}

void ChatGuide::force(std::string_view marker) {
  const std::vector<TokenId> tokens = trie_.codec.tokenizer().encode(marker, ControlTokens::as_tokens);
  forced_.assign(tokens.begin(), tokens.end());
}

/// Tells whether a token that the model chose freely fits the plan.
bool ChatGuide::is_welcome(TokenId token) {
  const ReplyForm& form = plan_.form;
  if (!form.results_open.empty() && trie_.codec.tokenizer().bytes(token) == form.results_open) return false;
  if (!plan_.needs_call && !plan_.content) return true;
  if (reader_.section() == Section::reasoning) return !trie_.codec.is_end_token(token);
  if (reader_.section() == Section::call) return true;

  const std::string text = text_of(token);
  if (text.empty()) return false;
  const bool is_blank = text.find_first_not_of(" \n") == std::string::npos;
  blank_tokens_ = is_blank ? blank_tokens_ + 1 : 0;
  if (is_blank) return reader_.section() != Section::start && blank_tokens_ <= max_blank_tokens;
  const bool may_call = !plan_.tools.empty() && text == form.call_open;
  if (may_call || reader_.section() != Section::start || !form.reasoning_open.starts_with(text))
    return may_call;
  // A marker of several tokens is completed for the model, unless its first token could be mere text.
  if (text != form.reasoning_open && !trie_.codec.tokenizer().is_control(token)) return false;
  force(form.reasoning_open.substr(text.size()));
  return true;
}

/// Forces a marker, or starts a constraint, in place of a token that was refused. Returns false if the reply
/// is to end instead.
bool ChatGuide::steer(TokenId refused) {
  const ReplyForm& form = plan_.form;
  const bool wants_another = !text_of(refused).empty() && form.call_open.starts_with(text_of(refused));
  if (reader_.section() == Section::reasoning)
    force(form.reasoning_close);
  else if (reader_.call_count() > 0 ? wants_another : plan_.needs_call && !form.call_open.empty())
    force(form.call_open);
  else if (reader_.call_count() == 0 && (plan_.needs_call || plan_.content))
    constraint_.emplace(plan_.needs_call ? plan_.calls : plan_.content, trie_);
  return constraint_ || !forced_.empty();
}

std::optional<TokenId> ChatGuide::choose(Sampler& sampler, std::span<const float> logits) {
  if (forced_.empty() && !constraint_) {
    const TokenId token = sampler.sample(logits);
    if (is_welcome(token)) return token;
    if (!steer(token)) return std::nullopt;
  }
  if (constraint_) return constraint_->sample(sampler, logits);
  const TokenId token = forced_.front();
  forced_.pop_front();
  return token;
}

void ChatGuide::follow(TokenId token) {
  const bool was_in_call = reader_.section() == Section::call;
  reader_.push(text_of(token));
  const bool is_in_call = reader_.section() == Section::call;
  if (is_in_call && !was_in_call && !constraint_ && plan_.calls) {
    // The token that ends the marker may also hold the call's first bytes. If those do not fit the grammar,
    // the call stays unconstrained, and the reader will take it for content.
    if (!constraint_.emplace(plan_.calls, trie_).take_text(reader_.held())) constraint_.reset();
  }
  if (constraint_ && constraint_->is_closed()) {
    constraint_.reset();
    is_closed_ = !is_in_call || plan_.form.call_close.empty();
    force(plan_.form.call_close);
  }
  is_closed_ |= reader_.call_count() > 0 && !plan_.allows_several_calls;
}

std::optional<TokenId> ChatGuide::sample(Sampler& sampler, std::span<const float> logits) {
  const std::optional<TokenId> token = choose(sampler, logits);
  if (token) follow(*token);
  return token;
}

} // namespace fh::language
