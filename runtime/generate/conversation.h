// The turns of a chat, kept within a model's context.
#pragma once

#include "runtime/generate/reply.h"

#include <ctime>

namespace fh::host {

class Conversation {
public:
  using Note = std::function<void(const std::string&)>;

  /// Throws if no turn could succeed, as when the system prompt fills the context. `note` is called when
  /// turns are dropped.
  Conversation(const language::Codec& codec, int64_t context, const std::optional<std::string>& system,
               language::ChatOptions options, Note note);

  /// Says why the message cannot be sent even with no history, or gives nothing if it can be.
  std::optional<std::string> refusal_of(const std::string& message) const;

  /// Remembers the message, and the text that `answer` gives for its prompt.
  void take_turn(const std::string& message,
                 const std::function<language::MarkedText(const Prompt&)>& answer);

private:
  Tokens encode(std::span<const language::Message> history, const std::string& message) const;
  void remember(const std::string& message, const language::MarkedText& reply);
  std::optional<Tokens> drop_old_turns(const std::string& message, int64_t reply_tokens);

  const language::Codec& codec_;
  int64_t context_;
  Note note_;
  language::ChatOptions options_;
  std::vector<language::Message> system_;
  std::vector<language::Message> history_; // a question and its reply for each turn
};

} // namespace fh::host
