#pragma once

#include "runtime/text/codec.h"

namespace fh::fuzz {

/// Gives a tokenizer of bytes and two control tokens, with one of a few chat templates. They differ in how
/// they write reasoning and calls of tools, and the first byte of `choice` picks one.
const language::Codec& chat_codec(std::string_view choice);

} // namespace fh::fuzz
