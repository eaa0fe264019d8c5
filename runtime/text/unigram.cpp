// The Viterbi algorithm. With log-probabilities of -1 for "a" and for "b", and -3 for "ab", the word "ab"
// becomes two tokens, since -2 is more than -3.
#include "runtime/text/unigram.h"

#include "runtime/text/unicode.h"

#include <cmath>
#include <limits>

namespace fh::language {
namespace {

/// SentencePiece makes an unknown character this much less likely than the rarest token.
constexpr double unknown_penalty = 10;
/// This limit bounds the work at each character of a text.
constexpr std::size_t longest_unigram = 256;

} // namespace

Unigram::Unigram(const Vocabulary& vocabulary, TokenizerDescription& description)
    : vocabulary_(vocabulary), log_probabilities_(std::move(description.log_probabilities)),
      unknown_log_probability_(*std::ranges::min_element(log_probabilities_) - unknown_penalty),
      unknown_(vocabulary.unknown().value_or(-1)), byte_fallback_(description.byte_fallback) {
  if (unknown_ < 0) throw Error("Unigram needs an unknown token");
  for (std::size_t id = 0; id < vocabulary.tokens().size(); ++id)
    max_token_bytes_ = std::max(max_token_bytes_, vocabulary.tokens()[id].size());
  if (max_token_bytes_ > longest_unigram)
    throw Error("a token has more than " + std::to_string(longest_unigram) + " bytes");
  for (const AddedToken& token : description.added_tokens)
    if (token.control && token.id < std::ssize(log_probabilities_))
      log_probabilities_[token.id] = std::numeric_limits<double>::quiet_NaN();
}

std::vector<Unigram::Path> Unigram::likeliest_paths(std::string_view word) const {
  std::vector<Path> paths(word.size() + 1);
  for (std::size_t start = 0; start < word.size();) {
    const auto offer = [&](std::size_t length, TokenId id, double log_probability) {
      Path& best = paths[start + length];
      const double total = paths[start].log_probability + log_probability;
      if (best.last_length == 0 || total > best.log_probability) best = {total, length, id};
    };
    const std::string_view rest = word.substr(start);
    const std::size_t character = first_character(rest).length;
    for (std::size_t length = character;; length += first_character(rest.substr(length)).length) {
      const std::optional<TokenId> id = vocabulary_.find(rest.substr(0, length));
      if (id && !std::isnan(log_probabilities_[*id]))
        offer(length, *id, log_probabilities_[*id]);
      else if (length == character)
        offer(length, unknown_, unknown_log_probability_);
      if (length == rest.size() || length >= max_token_bytes_) break;
    }
    start += character;
  }
  return paths;
}

void Unigram::encode(std::string_view word, std::vector<TokenId>& ids) const {
  const std::vector<Path> paths = likeliest_paths(word);
  // The path is followed from its end. A run of unknown characters becomes one piece.
  std::vector<std::pair<TokenId, std::size_t>> pieces;
  for (std::size_t end = word.size(); end > 0; end -= paths[end].last_length) {
    const TokenId id = paths[end].last_token;
    if (id != unknown_ || pieces.empty() || pieces.back().first != unknown_) pieces.emplace_back(id, 0);
    pieces.back().second += paths[end].last_length;
  }
  for (; !pieces.empty(); pieces.pop_back()) {
    const auto [id, length] = pieces.back();
    if (id != unknown_ || !byte_fallback_ || !vocabulary_.append_byte_tokens(word.substr(0, length), ids))
      ids.push_back(id);
    word.remove_prefix(length);
  }
}

} // namespace fh::language
