#pragma once

#include "runtime/text/tokenizer.h"

#include <string>

namespace fh::language {

/// Turns tokens into text as they arrive. Every result is valid UTF-8: the first bytes of a character
/// wait for the rest, and bytes that can be no character become U+FFFD.
class StreamDecoder {
public:
  struct Options {
    /// Set this for the continuation of a plain prompt, whose first space is real. At the start of a
    /// text or a reply, Llama 2's tokenizer drops it.
    bool continues_text = false;
    bool shows_control_tokens = false;
  };

  StreamDecoder(Tokenizer tokenizer, Options options);

  /// The text that `id` completes, which may be none.
  std::string push(TokenId id);

  /// U+FFFD if the tokens ended inside a character, else nothing.
  std::string finish();

private:
  Tokenizer tokenizer_;
  bool shows_control_tokens_;
  bool strips_next_space_;
  std::string pending_;
};

} // namespace fh::language
