#pragma once

#include "runtime/text/jinja/value.h"

#include <ctime>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace fh::language {
namespace jinja {
struct Template;
}

/// One message, as the object that the template sees.
class Message {
public:
  /// The content is plain, unless its marks say otherwise.
  Message(std::string_view role, std::string_view content);
  Message(std::string_view role, const MarkedText& content);

  /// Takes an object with a `role`, and any of `content`, `tool_calls`, `reasoning_content` and so on.
  /// `jinja::value_from_json` makes one whose text is all plain.
  explicit Message(const jinja::Value& object);

  const jinja::Value& object() const { return object_; }

private:
  jinja::Value object_;
};

struct ChatOptions {
  /// Ends the text with the opening of the assistant's turn.
  bool add_generation_prompt = true;
  /// The time that `strftime_now` sees; by default the clock's. Llama 3.2 writes the date into its
  /// first turn, so a chat that fixes it keeps its cache over midnight.
  std::optional<std::time_t> now;
  /// This is none, or a list of the JSON schemas of the functions that the model may call.
  jinja::Value tools;
  /// These are further variables, such as `enable_thinking`.
  jinja::Variables variables;
};

/// A checkpoint's Jinja chat template, run as transformers runs it.
class ChatTemplate {
public:
  /// Spellings by the names that templates use, such as "bos_token".
  using NamedTokens = std::map<std::string, std::string>;

  ChatTemplate(std::string_view source, std::string_view name, NamedTokens named_tokens);

  /// Plain text of the messages and the options is still plain in the result, so that only what the template
  /// wrote can become a control token.
  MarkedText render(std::span<const Message> messages, const ChatOptions& options = {}) const;

private:
  std::shared_ptr<const jinja::Template> template_;
  NamedTokens named_tokens_;
};

} // namespace fh::language
