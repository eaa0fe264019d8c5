// Leftmost-longest matching with an implicit trie. The tokens are sorted, so those that share a prefix form a
// range, and each byte of the text narrows that range by binary search. With the tokens "<a>", "<a>b" and
// "<c>", the text "<a>b" narrows the range to the first two, and matches "<a>b".
#include "runtime/text/added_token_finder.h"

#include "runtime/text/unicode.h"

#include <algorithm>
#include <span>

namespace fh::language {

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  // Tokens that are not valid UTF-8 are dropped. A match could otherwise cut a character in two, and the
  // regular expressions do not check their text.
  std::erase_if(tokens_, [](const AddedToken& token) {
    return token.content.empty() || valid_length(token.content) < token.content.size();
  });
  std::ranges::sort(tokens_, {}, &AddedToken::content);
  for (const AddedToken& token : tokens_) {
    if (token.content.size() > max_token_length)
      throw Error("added token " + std::to_string(token.id) + " is longer than " +
                  std::to_string(max_token_length) + " bytes");
    first_bytes_.set(static_cast<unsigned char>(token.content[0]));
  }
}

// Gives the longest token that begins at `begin`, or null.
const AddedToken* AddedTokenFinder::longest_at(const MarkedText& text, std::size_t begin) const {
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> range = tokens_;
  for (std::size_t depth = 0; !range.empty() && begin + depth < text.size(); ++depth) {
    const auto byte = static_cast<unsigned char>(text.str()[begin + depth]);
    const auto byte_of = [&](const AddedToken& token) {
      return static_cast<unsigned char>(token.content[depth]);
    };
    range = {std::ranges::lower_bound(range, byte, {}, byte_of),
             std::ranges::upper_bound(range, byte, {}, byte_of)};
    for (; !range.empty() && range[0].content.size() == depth + 1; range = range.subspan(1))
      if (!range[0].control || !text.touches_plain(begin, begin + depth + 1)) longest = range.data();
  }
  return longest;
}

std::optional<AddedTokenFinder::Match> AddedTokenFinder::find(const MarkedText& text,
                                                              std::size_t from) const {
  const std::string_view bytes = text.str();
  for (std::size_t begin = from; begin < bytes.size(); ++begin) {
    if (!first_bytes_[static_cast<unsigned char>(bytes[begin])]) continue;
    const AddedToken* token = longest_at(text, begin);
    if (token == nullptr) continue;

    Match match{token->id, begin, begin + token->content.size()};
    if (token->strips_left) match.begin = from + trim_end(bytes.substr(from, begin - from), is_space).size();
    if (token->strips_right) match.end = bytes.size() - trim_start(bytes.substr(match.end), is_space).size();
    return match;
  }
  return std::nullopt;
}

} // namespace fh::language
