#include "runtime/text/word_piece.h"

#include "runtime/text/unicode.h"

namespace fh::language {

WordPiece::WordPiece(const Vocabulary& vocabulary, const TokenizerDescription& description)
    : vocabulary_(vocabulary), marker_(description.continuation_marker),
      max_word_length_(description.max_word_length), unknown_(vocabulary.unknown().value_or(-1)) {
  if (unknown_ < 0) throw Error("WordPiece needs an unknown token");
}

void WordPiece::encode(std::string_view word, std::vector<TokenId>& ids) const {
  const std::size_t before = ids.size();
  if (character_count(word) <= max_word_length_ && append_pieces(word, ids)) return;
  ids.resize(before);
  ids.push_back(unknown_);
}

bool WordPiece::append_pieces(std::string_view word, std::vector<TokenId>& ids) const {
  for (std::string_view marker; !word.empty(); marker = marker_) {
    // Tokens are valid UTF-8, so a spelling that ends within a character is never found.
    std::string spelling = std::string(marker).append(word);
    std::optional<TokenId> id;
    for (; spelling.size() > marker.size(); spelling.pop_back())
      if (id = vocabulary_.find(spelling); id) break;
    if (!id) return false;
    ids.push_back(*id);
    word.remove_prefix(spelling.size() - marker.size());
  }
  return true;
}

} // namespace fh::language
