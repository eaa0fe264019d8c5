#include "runtime/generate/conversation.h"

#include <algorithm>

namespace fh::host {

Conversation::Conversation(const language::Codec& codec, int64_t context,
                           const std::optional<std::string>& system, language::ChatOptions options, Note note)
    : codec_(codec), context_(context), note_(std::move(note)), options_(std::move(options)) {
  // The time is fixed, so that a template which prints the date gives the same tokens after midnight.
  if (!options_.now) options_.now = std::time(nullptr);
  if (system) system_.emplace_back("system", *system);
  if (const auto overflow =
          overflow_of(options_.tools.truthy() ? "the system prompt with the tools" : "the system prompt",
                      encode({}, "?"), context_))
    throw std::runtime_error(*overflow);
}

std::optional<std::string> Conversation::refusal_of(const std::string& message) const {
  try {
    return overflow_of("with the system prompt it", encode({}, message), context_);
  } catch (const language::Error& error) {
    return error.what();
  }
}

Prompt Conversation::prompt_for(const std::string& message) {
  Prompt prompt{.tokens = encode(history_, message), .shorten = [this, message](int64_t reply_tokens) {
                  return drop_old_turns(message, reply_tokens);
                }};
  if (std::ssize(prompt.tokens) > context_) prompt.tokens = prompt.shorten(0).value_or(prompt.tokens);
  return prompt;
}

void Conversation::set_history(std::vector<Entry> history) {
  encode(history, "?");
  history_ = std::move(history);
}

/// A reply keeps its control tokens, since a template may look for them to drop old thinking. Some templates
/// refuse them instead, as gpt-oss's does its channels, and then only the text after the last one is kept.
void Conversation::remember(const std::string& message, const language::MarkedText& reply) {
  history_.push_back({"user", language::MarkedText::plain(message)});
  history_.push_back({"assistant", reply});
  size_t last_part = reply.size();
  while (last_part > 0 && reply.touches_plain(last_part - 1, last_part)) --last_part;
  if (last_part == 0) return;
  try {
    encode(std::span(history_).last(2), "?");
  } catch (const language::Error&) {
    history_.back() = {"assistant", reply.slice(last_part, reply.size())};
  }
}

Tokens Conversation::encode(std::span<const Entry> history, const std::string& message) const {
  std::vector<language::Message> messages = system_;
  for (const auto& [role, content] : history) messages.emplace_back(role, content);
  messages.emplace_back("user", message);
  Tokens tokens = codec_.encode_conversation(messages, options_);
  if (tokens.empty()) throw language::Error("the chat template gives no tokens");
  return tokens;
}

/// Dropping a turn invalidates the cache of everything after it. So that this happens seldom, turns are
/// dropped until a quarter of the context is free.
std::optional<Tokens> Conversation::drop_old_turns(const std::string& message, int64_t reply_tokens) {
  // The history can be cut before each turn but the first, and at its end.
  std::vector<std::span<const Entry>> endings;
  for (size_t first = 1; first <= history_.size(); ++first)
    if (first == history_.size() || history_[first].role == "user")
      endings.emplace_back(std::span(history_).subspan(first));
  // The search is binary, since encoding every ending of a long history would take quadratic time.
  const auto kept = std::ranges::partition_point(endings, [&](std::span<const Entry> ending) {
    const int64_t room = ending.empty() ? context_ : context_ - (context_ / 4);
    return std::ssize(encode(ending, message)) + reply_tokens > room;
  });
  if (kept == endings.end()) return std::nullopt;

  const int64_t turns = 1 + (kept - endings.begin());
  history_.erase(history_.begin(), history_.end() - std::ssize(*kept));
  note_("the context of " + std::to_string(context_) + " tokens is full: dropped the oldest " +
        (turns == 1 ? "turn" : std::to_string(turns) + " turns"));
  return encode(history_, message);
}

} // namespace fh::host
