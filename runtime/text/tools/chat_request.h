// From OpenAI's messages to the tokens of a checkpoint's chat template.
#pragma once

#include "runtime/text/codec.h"
#include "runtime/text/field.h"
#include "runtime/text/tools/reply_form.h"

namespace fh::language {

struct ChatPrompt {
  std::vector<TokenId> tokens;
  ReplyForm form;
  bool opens_reasoning;
};

/// Reads `tools`, `reasoning_effort` and `chat_template_kwargs`.
ChatOptions read_chat_options(const Field& body);

/// If the template knows no tools or no calls, they are written into the text of the messages instead.
ChatPrompt render_chat(const Field& body, std::span<const Field> messages, const ChatOptions& options,
                       const Codec& codec);

} // namespace fh::language
