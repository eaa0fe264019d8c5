// The table is the size of a trie in bytes, the trie, and the replacements. The trie is a double array in the
// layout of Darts-clone: the child of a node for a byte lies at the node's index ^ its offset ^ the byte.
#include "runtime/text/character_map.h"

#include "runtime/text/error.h"
#include "runtime/text/unicode.h"

#include <algorithm>
#include <cstring>

namespace fh::language {
namespace {

struct TrieNode {
  static constexpr std::uint32_t value_flag = 1U << 31;

  std::uint32_t label() const { return bits & (value_flag | 0xFFU); }
  bool ends_key() const { return (bits & 0x100U) != 0; }
  std::uint32_t offset() const { return (bits >> 10) << ((bits & 0x200U) != 0 ? 8 : 0); }
  std::uint32_t value() const { return bits & ~value_flag; }

  std::uint32_t bits;
};

/// The `tokenizers` library looks up a whole grapheme only if it has fewer bytes than this.
constexpr std::size_t long_grapheme = 6;

} // namespace

CharacterMap::CharacterMap(std::string_view table) {
  std::uint32_t trie_bytes = 0;
  if (table.size() >= sizeof trie_bytes) std::memcpy(&trie_bytes, table.data(), sizeof trie_bytes);
  if (trie_bytes < sizeof(TrieNode) || table.size() - sizeof trie_bytes < trie_bytes)
    throw Error("is cut short");
  trie_.resize(trie_bytes / sizeof(TrieNode));
  std::memcpy(trie_.data(), &table[sizeof trie_bytes], trie_.size() * sizeof(TrieNode));
  replacements_ = table.substr(sizeof trie_bytes + trie_bytes);
  require_utf8(replacements_, "has a replacement that");
}

// As in the `tokenizers` library, the shortest key that begins the text stands for all of it.
std::optional<std::string_view> CharacterMap::replacement_of(std::string_view text) const {
  std::uint32_t index = TrieNode{trie_[0]}.offset();
  for (const auto byte : text) {
    index ^= static_cast<unsigned char>(byte);
    if (byte == 0 || index >= trie_.size()) break;
    const TrieNode node{trie_[index]};
    if (node.label() != static_cast<unsigned char>(byte)) break;
    index ^= node.offset();
    if (!node.ends_key()) continue;
    const std::size_t start = index < trie_.size() ? TrieNode{trie_[index]}.value() : replacements_.size();
    if (start >= replacements_.size() ||
        valid_length(&replacements_[start]) < std::strlen(&replacements_[start]))
      throw Error("the tokenizer's precompiled_charsmap is damaged");
    return &replacements_[start];
  }
  return std::nullopt;
}

std::string CharacterMap::apply(std::string_view text) const {
  std::string result;
  while (!text.empty()) {
    std::string_view grapheme = text.substr(0, grapheme_length(text));
    text.remove_prefix(grapheme.size());
    if (const auto whole = grapheme.size() < long_grapheme ? replacement_of(grapheme) : std::nullopt) {
      result += *whole;
      continue;
    }
    while (!grapheme.empty()) {
      const std::string_view character = grapheme.substr(0, first_character(grapheme).length);
      result += replacement_of(character).value_or(character);
      grapheme.remove_prefix(character.size());
    }
  }
  return result;
}

std::size_t CharacterMap::longest_replacement() const {
  std::size_t longest = 1;
  for (std::size_t start = 0; start < replacements_.size();) {
    const std::size_t length = std::strlen(&replacements_[start]);
    longest = std::max(longest, length);
    start += length + 1;
  }
  return longest;
}

} // namespace fh::language
