// What a tokenizer is made of, whatever file it came from.
#pragma once

#include "runtime/text/character_map.h"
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
struct Lowercase {};
/// Makes one space of each run of spaces.
struct JoinSpaces {};
struct Strip {
  bool left = true, right = true;
};
struct Bert {
  bool cleans = true; ///< It drops control characters, and makes all white space a space.
  bool isolates_ideographs = true;
  std::optional<bool> strips_accents; ///< By default it follows `lowercases`.
  bool lowercases = true;
};
using Step = std::variant<Nfc, Prepend, Replace, Lowercase, JoinSpaces, Strip, Bert, CharacterMap>;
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
/// BERT's words are the runs between spaces, with each punctuation mark by itself.
inline constexpr const char* bert_pattern = R"([^\s!-/:-@\[-`{-~\p{P}]+|\S)";
inline constexpr const char* unspaced_pattern = R"(\S+)";
} // namespace pretokenize

/// A part of what an encoder takes. BERT's frame for a pair is [CLS], a text, [SEP], a text and [SEP].
struct FramePart {
  enum class Kind : std::uint8_t { token, first_text, second_text };
  Kind kind = Kind::token;
  TokenId id = 0;
  std::int32_t segment = 0;
};
using Frame = std::vector<FramePart>;

/// How a word is cut into tokens.
enum class Subwords : std::uint8_t { bpe, word_piece, unigram };

/// How a token's spelling turns back into bytes.
struct Decoding {
  bool byte_level = false;
  bool byte_tokens = false; ///< `<0x41>` is the byte 0x41.
  std::string space_marker;
  std::string continuation_marker; ///< If there is one, each token without it begins a word.
  bool strips_first_space = false;
};

struct TokenizerDescription {
  std::string name; ///< For messages.

  Subwords subwords = Subwords::bpe;
  StringTable tokens; ///< Spellings, by id.
  StringTable merges; ///< The left and the right spelling of each merge in turn, best merge first.
  /// SentencePiece has a score for each id in place of merges: two adjacent tokens merge if together they
  /// spell a token, and the highest score goes first. NaN marks a token that no merge makes.
  std::vector<float> scores;
  std::vector<double> log_probabilities; ///< Unigram has these, by id.
  std::string continuation_marker;       ///< WordPiece spells a token within a word with this before it.
  std::int64_t max_word_length = 100;    ///< For WordPiece, a word of more characters is unknown.
  std::vector<AddedToken> added_tokens;
  std::vector<TokenId> prompt_prefix; ///< BOS, or nothing.
  Frame single_frame = {{FramePart::Kind::first_text}};
  Frame pair_frame = {{FramePart::Kind::first_text}, {FramePart::Kind::second_text, 0, 1}};

  std::vector<normalize::Step> normalizers;
  std::vector<pretokenize::Step> pretokenizers;
  Decoding decoding;

  bool whole_words_first = false; ///< A word that is in the vocabulary is not built by merging.
  bool byte_fallback = false;     ///< A character that is not in it becomes `<0xXX>` tokens.
  /// Without byte tokens such a character becomes this token. If there is none, the character is dropped.
  std::optional<std::string> unknown_token;
  bool fuse_unknown = false;
};

} // namespace fh::language
