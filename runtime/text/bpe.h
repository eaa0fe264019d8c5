#pragma once

#include "runtime/text/hash_index.h"
#include "runtime/text/tokenizer_description.h"

#include <optional>
#include <string_view>
#include <vector>

namespace fh::language {

/// Byte-pair encoding: a vocabulary, and the merges that build its tokens from the characters of a word.
class Bpe {
public:
  /// Moves the tokens and the scores out of the description.
  explicit Bpe(TokenizerDescription& description);

  const StringTable& tokens() const { return tokens_; }
  std::optional<TokenId> find(std::string_view spelling) const;

  /// Appends the word's tokens to `ids`, in O(n log n).
  void encode(std::string_view word, std::vector<TokenId>& ids) const;

private:
  struct Merge {
    TokenId left, right, result;
  };
  struct RankedMerge : Merge {
    double rank; // the lowest goes first
  };

  void add_merge(std::string_view left, std::string_view right);
  std::optional<RankedMerge> find_merge(TokenId left, TokenId right) const;
  bool append_byte_tokens(std::string_view character, std::vector<TokenId>& ids) const;
  std::vector<TokenId> characters(std::string_view word) const;
  void merge(std::vector<TokenId>& symbols) const;

  StringTable tokens_;
  HashIndex token_index_;
  std::vector<Merge> merges_; // by rank
  HashIndex merge_index_;
  std::vector<float> scores_;
  std::optional<TokenId> unknown_;
  bool whole_words_first_, byte_fallback_, fuse_unknown_;
};

} // namespace fh::language
