// From OpenAI's messages to the tokens of a checkpoint's chat template.
#pragma once

#include "runtime/serve/field.h"
#include "runtime/text/codec.h"
#include "runtime/text/tools/reply_form.h"

namespace fh::serving {

struct ChatPrompt {
  std::vector<language::TokenId> tokens;
  language::ReplyForm form;
  bool opens_reasoning;
};

/// Reads `messages`, `tools`, `reasoning_effort` and `chat_template_kwargs`. Whatever of the tools and their
/// calls the template would drop is written into the messages' text.
ChatPrompt render_chat(const Field& body, const language::Codec& codec);

} // namespace fh::serving
