// Byte-pair encoding (BPE). A word starts as single characters, and the adjacent pair with the best rank is
// merged until no pair has a merge. With the merges (l, o) and then (lo, w), "lower" goes from l o w e r to
// lo w e r, and ends as low e r.
#include "runtime/text/bpe.h"

#include "runtime/text/byte_spelling.h"
#include "runtime/text/unicode.h"

#include <cmath>
#include <functional>
#include <queue>
#include <utility>

namespace fh::language {
namespace {

std::uint64_t hash(std::string_view spelling) { return std::hash<std::string_view>{}(spelling); }

std::uint64_t hash(TokenId left, TokenId right) {
  return static_cast<std::uint64_t>(left) * max_vocabulary_size + static_cast<std::uint64_t>(right);
}

} // namespace

Bpe::Bpe(TokenizerDescription& description)
    : tokens_(std::move(description.tokens)), token_index_(tokens_.size()),
      merge_index_(description.merges.size() / 2), scores_(std::move(description.scores)),
      whole_words_first_(description.whole_words_first), byte_fallback_(description.byte_fallback),
      fuse_unknown_(description.fuse_unknown) {
  for (std::uint32_t id = 0; id < tokens_.size(); ++id) {
    const std::string_view spelling = tokens_[id];
    if (!spelling.empty())
      token_index_.insert(hash(spelling), id,
                          [&](std::uint32_t other) { return tokens_[other] == spelling; });
  }

  const StringTable& merges = description.merges;
  merges_.reserve(merges.size() / 2);
  for (std::size_t i = 0; i + 1 < merges.size(); i += 2) add_merge(merges[i], merges[i + 1]);

  if (description.unknown_token) {
    unknown_ = find(*description.unknown_token);
    if (!unknown_)
      throw Error("the unknown token '" + *description.unknown_token + "' is not in the vocabulary");
  }
}

void Bpe::add_merge(std::string_view left, std::string_view right) {
  const auto id_of = [&](std::string_view spelling) {
    if (const auto id = find(spelling)) return *id;
    throw Error("the merge of '" + std::string(left) + "' and '" + std::string(right) +
                "' needs the token '" + std::string(spelling) + "', which is not in the vocabulary");
  };
  const Merge merge{id_of(left), id_of(right), id_of(std::string(left).append(right))};
  merge_index_.insert(hash(merge.left, merge.right), static_cast<std::uint32_t>(merges_.size()),
                      [&](std::uint32_t rank) {
                        return merges_[rank].left == merge.left && merges_[rank].right == merge.right;
                      });
  merges_.push_back(merge);
}

std::optional<TokenId> Bpe::find(std::string_view spelling) const {
  const auto id =
      token_index_.find(hash(spelling), [&](std::uint32_t other) { return tokens_[other] == spelling; });
  return id ? std::optional(static_cast<TokenId>(*id)) : std::nullopt;
}

std::optional<Bpe::RankedMerge> Bpe::find_merge(TokenId left, TokenId right) const {
  if (!scores_.empty()) {
    const auto result = find(std::string(tokens_[left]).append(tokens_[right]));
    if (!result || std::isnan(scores_[*result])) return std::nullopt;
    return RankedMerge{{left, right, *result}, -scores_[*result]};
  }
  const auto found = merge_index_.find(hash(left, right), [&](std::uint32_t rank) {
    return merges_[rank].left == left && merges_[rank].right == right;
  });
  if (!found) return std::nullopt;
  return RankedMerge{merges_[*found], static_cast<double>(*found)};
}

void Bpe::encode(std::string_view word, std::vector<TokenId>& ids) const {
  if (const auto id = whole_words_first_ ? find(word) : std::nullopt) {
    ids.push_back(*id);
    return;
  }
  if (word.size() >= UINT32_MAX) throw Error("the text has a word of 4 GiB or more");
  std::vector<TokenId> symbols = characters(word);
  if (symbols.size() > 1) merge(symbols);
  ids.insert(ids.end(), symbols.begin(), symbols.end());
}

bool Bpe::append_byte_tokens(std::string_view character, std::vector<TokenId>& ids) const {
  const std::size_t before = ids.size();
  for (const char byte : character) {
    const auto id = find(to_byte_token(byte));
    if (!id) {
      ids.resize(before);
      return false;
    }
    ids.push_back(*id);
  }
  return true;
}

std::vector<TokenId> Bpe::characters(std::string_view word) const {
  std::vector<TokenId> ids;
  ids.reserve(word.size());
  bool after_unknown = false;
  while (!word.empty()) {
    const std::string_view character = word.substr(0, first_character(word).length);
    word.remove_prefix(character.size());
    const auto id = find(character);
    if (id) ids.push_back(*id);
    const bool known = id || (byte_fallback_ && append_byte_tokens(character, ids));
    if (!known && unknown_ && !(fuse_unknown_ && after_unknown)) ids.push_back(*unknown_);
    after_unknown = !known;
  }
  return ids;
}

// The symbols form a linked list, and a heap holds the pairs that could merge: lowest rank first, then
// leftmost. A pair that an earlier merge has broken is not removed, but passed over when it comes up.
void Bpe::merge(std::vector<TokenId>& symbols) const {
  constexpr TokenId absorbed = -1;
  const auto end = static_cast<std::uint32_t>(symbols.size());
  struct Link {
    std::uint32_t previous, next;
  };
  std::vector<Link> links(end);
  for (std::uint32_t i = 0; i < end; ++i) links[i] = {i == 0 ? end : i - 1, i + 1};

  struct Pair {
    RankedMerge rule;
    std::uint32_t left; // its position
    bool operator<(const Pair& other) const {
      return std::pair(rule.rank, left) > std::pair(other.rule.rank, other.left);
    }
  };
  std::priority_queue<Pair> pairs;
  const auto offer = [&](std::uint32_t left) {
    if (left == end || links[left].next == end) return;
    if (const auto rule = find_merge(symbols[left], symbols[links[left].next])) pairs.push({*rule, left});
  };
  for (std::uint32_t i = 0; i < end; ++i) offer(i);

  while (!pairs.empty()) {
    const auto [rule, left] = pairs.top();
    pairs.pop();
    const std::uint32_t right = links[left].next;
    if (symbols[left] != rule.left || right == end || symbols[right] != rule.right) continue;

    symbols[left] = rule.result;
    symbols[right] = absorbed;
    links[left].next = links[right].next;
    if (links[left].next != end) links[links[left].next].previous = left;
    offer(links[left].previous);
    offer(left);
  }
  std::erase(symbols, absorbed);
}

} // namespace fh::language
