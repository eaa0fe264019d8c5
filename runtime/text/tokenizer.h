#pragma once

#include "runtime/text/marked_text.h"
#include "runtime/text/token.h"
#include "runtime/text/tokenizer_description.h"

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fh::language {

/// A tokenizer is immutable: copies share their tables, and any thread may use it.
class Tokenizer {
public:
  explicit Tokenizer(TokenizerDescription description);

  /// The ids of `text` alone, with no BOS. Text that is not UTF-8 is an Error that gives the offset.
  std::vector<TokenId> encode(std::string_view text, ControlTokens control) const;
  std::vector<TokenId> encode(const MarkedText& text) const;

  /// The text of `ids`, control tokens included. Bytes that are not UTF-8 become U+FFFD.
  std::string decode(std::span<const TokenId> ids) const;

  /// The bytes of one token, which may be part of a character. Models often have more logits than
  /// tokens, so an id with no token has no bytes.
  std::string bytes(TokenId id) const;

  /// One more than the greatest id.
  std::size_t size() const;
  std::optional<TokenId> find(std::string_view spelling) const;
  bool is_control(TokenId id) const;

  /// What goes before a plain prompt: BOS, or nothing.
  std::span<const TokenId> prompt_prefix() const;

  /// Whether encoding puts a space before a text, which decoding has to take away.
  bool strips_first_space() const;

private:
  class Tables;
  std::shared_ptr<const Tables> tables_;
};

} // namespace fh::language
