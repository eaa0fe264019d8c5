#pragma once

#include "runtime/text/marked_text.h"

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

struct Message {
  std::string role; ///< "system", "user" or "assistant"
  std::string content;
};

struct ChatOptions {
  /// Ends the text with the opening of the assistant's turn.
  bool add_generation_prompt = true;
  /// The time that `strftime_now` sees; by default the clock's. Llama 3.2 writes the date into its
  /// first turn, so a chat that fixes it keeps its cache over midnight.
  std::optional<std::time_t> now;
};

/// A checkpoint's Jinja chat template, run as transformers runs it.
class ChatTemplate {
public:
  /// Spellings by the names that templates use, such as "bos_token".
  using NamedTokens = std::map<std::string, std::string>;

  ChatTemplate(std::string_view source, std::string_view name, NamedTokens named_tokens);

  /// In the result, the messages' contents are marked as plain, so that only what the template wrote can
  /// become a control token.
  MarkedText render(std::span<const Message> messages, const ChatOptions& options = {}) const;

private:
  std::shared_ptr<const jinja::Template> template_;
  NamedTokens named_tokens_;
};

} // namespace fh::language
