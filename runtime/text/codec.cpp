#include "runtime/text/codec.h"

#include <algorithm>
#include <utility>

namespace fh::language {

Codec::Codec(Tokenizer tokenizer, Conventions conventions)
    : tokenizer_(std::move(tokenizer)), conventions_(std::move(conventions)) {
  std::vector<TokenId>& ends = conventions_.end_tokens;
  if (const auto id = end_of_turn()) ends.push_back(*id);
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
}

// Finds the control token that the template writes straight after a reply. It counts as an end token, because
// some checkpoints name only the end of a document, and their replies would never stop.
std::optional<TokenId> Codec::end_of_turn() const {
  if (!has_chat_template()) return std::nullopt;
  constexpr std::string_view reply = "Reply";
  const std::array<Message, 2> exchange{{{"user", "Question"}, {"assistant", reply}}};
  try {
    const MarkedText text = render(exchange, {.add_generation_prompt = false});
    const std::size_t start = text.str().rfind(reply);
    if (start == std::string::npos) return std::nullopt;
    const std::vector<TokenId> after = tokenizer_.encode(text.slice(start + reply.size(), text.size()));
    if (after.empty() || !tokenizer_.is_control(after[0])) return std::nullopt;
    return after[0];
  } catch (const Error&) {
    return std::nullopt; // encode_conversation reports this error if the template is ever used.
  }
}

std::vector<TokenId> Codec::encode_prompt(std::string_view text, ControlTokens control) const {
  std::vector<TokenId> ids = tokenizer_.encode(text, control);
  const std::span<const TokenId> prefix = tokenizer_.prompt_prefix();
  const bool written_out =
      ids.size() >= prefix.size() && std::equal(prefix.begin(), prefix.end(), ids.begin());
  if (!written_out) ids.insert(ids.begin(), prefix.begin(), prefix.end());
  return ids;
}

const std::string& Codec::template_for(const ChatOptions& options) const {
  const bool has_own = !options.tools.is<jinja::None>() && !conventions_.tool_template.empty();
  return has_own ? conventions_.tool_template : conventions_.chat_template;
}

MarkedText Codec::render(std::span<const Message> messages, const ChatOptions& options) const {
  if (!has_chat_template())
    throw Error("the checkpoint has no chat template, in chat_template.jinja, in tokenizer_config.json or in "
                "GGUF metadata");
  return ChatTemplate(template_for(options), conventions_.chat_template_name, conventions_.named_tokens)
      .render(messages, options);
}

std::vector<TokenId> Codec::encode_conversation(std::span<const Message> messages,
                                                const ChatOptions& options) const {
  return tokenizer_.encode(render(messages, options));
}

bool Codec::is_end_token(TokenId id) const { return std::ranges::binary_search(conventions_.end_tokens, id); }

} // namespace fh::language
