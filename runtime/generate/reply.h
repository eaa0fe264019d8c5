// Sampling a reply, for the commands and for a text library alike.
#pragma once

#include "runtime/generate/language_model.h"
#include "runtime/text/codec.h"
#include "runtime/text/sampler.h"

namespace fh::language::schema {
class Constraint;
} // namespace fh::language::schema

namespace fh::host {

struct Prompt {
  Tokens tokens;
  bool continues_text = false; ///< false where a reply opens a turn of its own
  /// This is called when the context is full, with the length of the reply so far. It gives a shorter prompt
  /// that leaves room for that reply, if there is one.
  std::function<std::optional<Tokens>(int64_t reply_tokens)> shorten = {};
};

enum class Ending : uint8_t { end_token, max_tokens, full_context, by_listener };

struct Reply {
  /// The control tokens that the model sampled are in it, as markup. The listener gets no text for them.
  language::MarkedText text;
  Ending ending = Ending::max_tokens;
};

/// A callback that gets each token with the text that it completes, and finally any text that is left.
/// Returning false ends the reply.
using Listener = std::function<bool(std::optional<language::TokenId> token, std::string_view piece)>;

/// Gives the message "WHAT takes N tokens, over the context of C ...", or nothing if the tokens fit.
std::optional<std::string> overflow_of(const std::string& what, const Tokens& tokens, int64_t context);

/// Throws if there are no tokens, or too many.
Prompt checked_prompt(Tokens tokens, bool continues_text, int64_t context);

/// Under a constraint the reply is JSON, and ends with its value as it would at an end token.
Reply sample_reply(LanguageModel& model, const language::Codec& codec, language::Sampler& sampler,
                   const Prompt& prompt, int64_t max_tokens, const Listener& listener,
                   language::schema::Constraint* constraint = nullptr);

} // namespace fh::host
