// The keys under "tokenizer." of a GGUF file.
#pragma once

#include "runtime/text/codec.h"

namespace fh::language {

/// As tokenizer.ggml.token_type numbers them.
enum class TokenKind : std::uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

/// SentencePiece's.
inline constexpr const char* space_marker = "\u2581";

/// A file names few of its end tokens, so llama.cpp takes some spellings for ends, whatever their type.
bool is_usual_end(std::string_view spelling);

/// `contents` are those of a whole GGUF file, with or without tensors. `name` is for messages.
Codec read_gguf_vocabulary(std::string_view contents, const std::string& name);

} // namespace fh::language
