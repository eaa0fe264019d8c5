// The keys under "tokenizer." of a GGUF file.
#pragma once

#include "runtime/text/codec.h"

namespace fh::language {

/// These have the numbers that tokenizer.ggml.token_type uses.
enum class TokenKind : std::uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

/// SentencePiece spells a space as this character.
inline constexpr const char* space_marker = "\u2581";

/// A GGUF file often omits some of its end tokens, so llama.cpp treats certain spellings as ends, whatever
/// their type. This gives their ids in a vocabulary.
std::vector<TokenId> usual_ends(std::span<const std::string_view> tokens);

/// `contents` are those of a whole GGUF file, with or without tensors. `name` is for messages.
Codec read_gguf_vocabulary(std::string_view contents, const std::string& name);

} // namespace fh::language
