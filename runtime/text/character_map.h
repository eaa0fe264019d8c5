#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fh::language {

/// SentencePiece's precompiled table of replacements, which usually does the work of NFKC.
class CharacterMap {
public:
  /// Throws an Error if the table is cut short.
  explicit CharacterMap(std::string_view table);

  std::string apply(std::string_view text) const;
  std::size_t longest_replacement() const;

private:
  std::optional<std::string_view> replacement_of(std::string_view text) const;

  std::vector<std::uint32_t> trie_;
  std::string replacements_; ///< Each ends in a zero byte.
};

} // namespace fh::language
