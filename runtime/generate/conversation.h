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

  /// The conversation must outlive the prompt, which may drop its oldest turns.
  Prompt prompt_for(const std::string& message);
  void remember(const std::string& message, const language::MarkedText& reply);

  struct Entry {
    std::string role;
    language::MarkedText content;
  };
  /// The messages so far, without the system prompt. A turn begins at each one of the role "user".
  const std::vector<Entry>& history() const { return history_; }
  /// Throws, and changes nothing, if the template refuses these messages.
  void set_history(std::vector<Entry> history);

private:
  Tokens encode(std::span<const Entry> history, const std::string& message) const;
  std::optional<Tokens> drop_old_turns(const std::string& message, int64_t reply_tokens);

  const language::Codec& codec_;
  int64_t context_;
  Note note_;
  language::ChatOptions options_;
  std::vector<language::Message> system_;
  std::vector<Entry> history_;
};

} // namespace fh::host
