// What a BPE tokenizer is made of, whatever file it came from.
#pragma once

#include "runtime/text/string_table.h"
#include "runtime/text/token.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace fh::language {

/// A token that is looked for in the text before the text is cut into words.
struct AddedToken {
  TokenId id = 0;
  std::string content;
  bool control = false;
  bool normalized = false; ///< Looked for after normalization. A control token never is.
  bool strips_left = false;
  bool strips_right = false;
};

namespace normalize {
struct Nfc {};
struct Prepend {
  std::string text;
};
struct Replace {
  std::string from, to;
};
using Step = std::variant<Nfc, Prepend, Replace>;
} // namespace normalize

namespace pretokenize {
/// Each match of a regular expression becomes a word, and so does each gap between matches.
struct Split {
  std::string pattern;
  bool drops_gaps = false;
};
/// Puts a space before each word that does not begin with one.
struct PrefixSpace {};
/// Spells each byte as one character of GPT-2's printable alphabet.
struct ByteLevel {};
/// Spells spaces as `marker`, as SentencePiece does.
struct Metaspace {
  enum class Prefix : std::uint8_t { never, first, always };
  std::string marker;
  Prefix prefix = Prefix::always;
  bool split = true;
};
/// The names that `tokenizer.json` has for the cases of `Metaspace::Prefix`.
inline constexpr std::array<std::string_view, 3> prefix_names = {"never", "first", "always"};
inline std::optional<Metaspace::Prefix> prefix_named(std::string_view name) {
  const auto* found = std::ranges::find(prefix_names, name);
  if (found == prefix_names.end()) return std::nullopt;
  return static_cast<Metaspace::Prefix>(found - prefix_names.begin());
}
using Step = std::variant<Split, PrefixSpace, ByteLevel, Metaspace>;

inline constexpr const char* gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
} // namespace pretokenize

/// How a token's spelling turns back into bytes.
struct Decoding {
  bool byte_level = false;
  bool byte_tokens = false; ///< `<0x41>` is the byte 0x41.
  std::string space_marker;
  bool strips_first_space = false;
};

struct TokenizerDescription {
  std::string name; ///< For messages.

  StringTable tokens; ///< Spellings, by id.
  StringTable merges; ///< The left and the right spelling of each merge in turn, best merge first.
  /// SentencePiece has these, by id, in place of merges: any two tokens that spell a third make it, the best
  /// score first. NaN marks a token that is never made.
  std::vector<float> scores;
  std::vector<AddedToken> added_tokens;
  std::vector<TokenId> prompt_prefix; ///< BOS, or nothing.

  std::vector<normalize::Step> normalizers;
  std::vector<pretokenize::Step> pretokenizers;
  Decoding decoding;

  bool whole_words_first = false; ///< A word that is in the vocabulary is not built by merging.
  bool byte_fallback = false;     ///< A character that is not in it becomes `<0xXX>` tokens.
  /// What such a character becomes otherwise. With none it is dropped.
  std::optional<std::string> unknown_token;
  bool fuse_unknown = false;
};

} // namespace fh::language
