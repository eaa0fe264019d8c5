#pragma once

#include "runtime/text/vocabulary.h"

namespace fh::language {

/// SentencePiece's unigram model: each token has a probability, and a word is cut in its likeliest way.
class Unigram {
public:
  /// Moves the probabilities out of the description. The vocabulary must outlive it.
  Unigram(const Vocabulary& vocabulary, TokenizerDescription& description);

  void encode(std::string_view word, std::vector<TokenId>& ids) const;

private:
  /// The likeliest way to cut the bytes before some position.
  struct Path {
    double log_probability = 0;
    std::size_t last_length = 0; ///< in bytes; it is 0 until a way is found
    TokenId last_token = 0;
  };
  std::vector<Path> likeliest_paths(std::string_view word) const;

  const Vocabulary& vocabulary_;
  std::vector<double> log_probabilities_; ///< NaN marks a control token, which no word may spell.
  double unknown_log_probability_ = 0;
  std::size_t max_token_bytes_ = 0;
  TokenId unknown_;
  bool byte_fallback_;
};

} // namespace fh::language
