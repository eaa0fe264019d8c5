// Byte-pair encoding (BPE). A word starts as single characters, and the adjacent pair with the best rank is
// merged until no pair has a merge. With the merges (l, o) and then (lo, w), "lower" goes from l o w e r to
// lo w e r, and ends as low e r.
#include "runtime/text/bpe.h"

#include "runtime/text/unicode.h"

#include <cmath>
#include <functional>
#include <queue>
#include <utility>

namespace fh::language {
namespace {

std::uint64_t hash(TokenId left, TokenId right) {
  return static_cast<std::uint64_t>(left) * max_vocabulary_size + static_cast<std::uint64_t>(right);
}

} // namespace

Bpe::Bpe(const Vocabulary& vocabulary, TokenizerDescription& description)
    : vocabulary_(vocabulary), merge_index_(description.merges.size() / 2),
      scores_(std::move(description.scores)), whole_words_first_(description.whole_words_first),
      byte_fallback_(description.byte_fallback), fuse_unknown_(description.fuse_unknown) {
  const StringTable& merges = description.merges;
  merges_.reserve(merges.size() / 2);
  for (std::size_t i = 0; i + 1 < merges.size(); i += 2) add_merge(merges[i], merges[i + 1]);
}

void Bpe::add_merge(std::string_view left, std::string_view right) {
  const auto id_of = [&](std::string_view spelling) {
    if (const auto id = vocabulary_.find(spelling)) return *id;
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

std::optional<Bpe::RankedMerge> Bpe::find_merge(TokenId left, TokenId right) const {
  if (!scores_.empty()) {
    const StringTable& tokens = vocabulary_.tokens();
    const auto result = vocabulary_.find(std::string(tokens[left]).append(tokens[right]));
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
  if (const auto id = whole_words_first_ ? vocabulary_.find(word) : std::nullopt) {
    ids.push_back(*id);
    return;
  }
  if (word.size() >= UINT32_MAX) throw Error("the text has a word of 4 GiB or more");
  std::vector<TokenId> symbols = characters(word);
  if (symbols.size() > 1) merge(symbols);
  ids.insert(ids.end(), symbols.begin(), symbols.end());
}

std::vector<TokenId> Bpe::characters(std::string_view word) const {
  std::vector<TokenId> ids;
  ids.reserve(word.size());
  const std::optional<TokenId> unknown = vocabulary_.unknown();
  bool after_unknown = false;
  while (!word.empty()) {
    const std::string_view character = word.substr(0, first_character(word).length);
    word.remove_prefix(character.size());
    const auto id = vocabulary_.find(character);
    if (id) ids.push_back(*id);
    const bool known = id || (byte_fallback_ && vocabulary_.append_byte_tokens(character, ids));
    if (!known && unknown && !(fuse_unknown_ && after_unknown)) ids.push_back(*unknown);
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
