#pragma once

#include "runtime/text/hash_index.h"
#include "runtime/text/tokenizer_description.h"

namespace fh::language {

/// The spellings of a tokenizer's tokens, by id and by spelling.
class Vocabulary {
public:
  /// Moves the tokens out of the description.
  explicit Vocabulary(TokenizerDescription& description);

  const StringTable& tokens() const { return tokens_; }
  std::optional<TokenId> find(std::string_view spelling) const;
  std::optional<TokenId> unknown() const { return unknown_; }

  /// Appends a `<0xXX>` token for each byte. If one of them is missing, it appends nothing and fails.
  bool append_byte_tokens(std::string_view bytes, std::vector<TokenId>& ids) const;

private:
  StringTable tokens_;
  HashIndex index_;
  std::optional<TokenId> unknown_;
};

} // namespace fh::language
