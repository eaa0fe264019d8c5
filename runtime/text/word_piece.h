#pragma once

#include "runtime/text/vocabulary.h"

namespace fh::language {

/// WordPiece takes the longest token that begins what is left of a word: "unaffable" becomes "un", "##aff"
/// and "##able". If at some point there is none, the whole word is unknown.
class WordPiece {
public:
  /// The vocabulary must outlive it.
  WordPiece(const Vocabulary& vocabulary, const TokenizerDescription& description);

  void encode(std::string_view word, std::vector<TokenId>& ids) const;

private:
  bool append_pieces(std::string_view word, std::vector<TokenId>& ids) const;

  const Vocabulary& vocabulary_;
  std::string marker_;
  std::int64_t max_word_length_;
  TokenId unknown_;
};

} // namespace fh::language
