#include "runtime/generate/conversation.h"

namespace fh::host {

Conversation::Conversation(const language::Codec& codec, int64_t context,
                           const std::optional<std::string>& system, Note note)
    : codec_(codec), context_(context), note_(std::move(note)) {
  if (system) system_.push_back({"system", *system});
  if (const auto overflow = overflow_of("the system prompt", encode({}, "?"), context_))
    throw std::runtime_error(*overflow);
}

std::optional<std::string> Conversation::refusal_of(const std::string& message) const {
  try {
    return overflow_of("with the system prompt it", encode({}, message), context_);
  } catch (const language::Error& error) {
    return error.what();
  }
}

void Conversation::take_turn(const std::string& message,
                             const std::function<std::string(const Prompt&)>& answer) {
  Prompt prompt{.tokens = encode(history_, message),
                .shorten = [&](int64_t reply_tokens) { return drop_old_turns(message, reply_tokens); }};
  if (std::ssize(prompt.tokens) > context_) prompt.tokens = prompt.shorten(0).value_or(prompt.tokens);

  std::string reply = answer(prompt);
  history_.push_back({"user", message});
  history_.push_back({"assistant", std::move(reply)});
}

Tokens Conversation::encode(std::span<const language::Message> history, const std::string& message) const {
  std::vector<language::Message> messages = system_;
  messages.insert(messages.end(), history.begin(), history.end());
  messages.push_back({"user", message});
  Tokens tokens = codec_.encode_conversation(messages, {.now = started_});
  if (tokens.empty()) throw language::Error("the chat template gives no tokens");
  return tokens;
}

/// Dropping a turn invalidates the cache of everything after it. So that this happens seldom, turns are
/// dropped until a quarter of the context is free.
std::optional<Tokens> Conversation::drop_old_turns(const std::string& message, int64_t reply_tokens) {
  for (size_t turns = 1; 2 * turns <= history_.size(); ++turns) {
    const std::span<const language::Message> kept = std::span(history_).subspan(2 * turns);
    Tokens prompt = encode(kept, message);
    if (std::ssize(prompt) + reply_tokens > (kept.empty() ? context_ : context_ - context_ / 4)) continue;
    history_.erase(history_.begin(), history_.end() - std::ssize(kept));
    note_("the context of " + std::to_string(context_) + " tokens is full: dropped the oldest " +
          (turns == 1 ? "turn" : std::to_string(turns) + " turns"));
    return prompt;
  }
  return std::nullopt;
}

} // namespace fh::host
