// What transformers lays over a tokenizer.json from the files beside it: more added tokens, the special
// tokens by their roles, and the space before a text. This follows transformers 5.
#pragma once

#include "runtime/text/chat_template.h"
#include "runtime/text/json.h"
#include "runtime/text/tokenizer_description.h"

namespace fh::language {

/// Each is null if the checkpoint lacks the file.
struct TokenizerSettings {
  Json tokenizer_config;
  Json special_tokens_map;
  Json added_tokens;
  Json model_config;
};

/// Returns the special tokens by their roles, such as "bos_token".
ChatTemplate::NamedTokens apply_tokenizer_settings(const TokenizerSettings& settings,
                                                   TokenizerDescription& description);

} // namespace fh::language
