#pragma once

#include "runtime/text/vocabulary.h"

#include <optional>
#include <string_view>
#include <vector>

namespace fh::language {

/// Byte-pair encoding: the merges that build a vocabulary's tokens from the characters of a word.
class Bpe {
public:
  /// Moves the scores out of the description. The vocabulary must outlive it.
  Bpe(const Vocabulary& vocabulary, TokenizerDescription& description);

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
  std::vector<TokenId> characters(std::string_view word) const;
  void merge(std::vector<TokenId>& symbols) const;

  const Vocabulary& vocabulary_;
  std::vector<Merge> merges_; // by rank
  HashIndex merge_index_;
  std::vector<float> scores_;
  bool whole_words_first_, byte_fallback_, fuse_unknown_;
};

} // namespace fh::language
