#pragma once

#include "runtime/text/marked_text.h"
#include "runtime/text/tokenizer_description.h"

#include <bitset>
#include <optional>
#include <string_view>
#include <vector>

namespace fh::language {

/// Finds added tokens in a text: the leftmost, and of those the longest.
class AddedTokenFinder {
public:
  /// This limit bounds the work at each byte of a text.
  static constexpr std::size_t max_token_length = 1024;

  struct Match {
    TokenId id;
    std::size_t begin, end; ///< The range includes the spaces that the token strips.
  };

  explicit AddedTokenFinder(std::vector<AddedToken> tokens);

  /// The first match at or after `from`. A control token does not match where it touches plain text.
  std::optional<Match> find(const MarkedText& text, std::size_t from) const;

private:
  const AddedToken* longest_at(const MarkedText& text, std::size_t begin) const;

  std::vector<AddedToken> tokens_; // sorted by content
  std::bitset<256> first_bytes_;
};

} // namespace fh::language
