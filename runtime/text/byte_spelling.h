// The two ways in which vocabularies spell raw bytes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace fh::language {

/// GPT-2 spells each byte as one printable character, so that a space is `Ġ`.
std::string to_byte_alphabet(std::string_view bytes);

/// Gives nothing if `spelling` has a character outside that alphabet.
std::optional<std::string> from_byte_alphabet(std::string_view spelling);

/// SentencePiece spells a byte as a token such as `<0x0A>`.
std::string to_byte_token(unsigned char byte);
std::optional<char> from_byte_token(std::string_view spelling);

} // namespace fh::language
