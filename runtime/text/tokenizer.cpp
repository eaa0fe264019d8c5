// The stages of a tokenizer, as in Hugging Face's `tokenizers`: added tokens are cut out, and the rest is
// normalized, split into words and cut into tokens. For example, "Hi there<|im_end|>" becomes the words "Hi"
// and "Ġthere", which are encoded one by one, and the id of <|im_end|>.
#include "runtime/text/tokenizer.h"

#include "runtime/text/added_token_finder.h"
#include "runtime/text/bpe.h"
#include "runtime/text/byte_spelling.h"
#include "runtime/text/normalizer.h"
#include "runtime/text/stream_decoder.h"
#include "runtime/text/unicode.h"
#include "runtime/text/unigram.h"
#include "runtime/text/word_piece.h"
#include "runtime/text/word_splitter.h"

#include <algorithm>
#include <map>

namespace fh::language {
namespace {

enum class Stage : std::uint8_t { before_normalization, after_normalization };

// Control tokens are always found before normalization, which loses the marks that tell which bytes are
// plain.
Stage stage_of(const AddedToken& token) {
  return token.normalized && !token.control ? Stage::after_normalization : Stage::before_normalization;
}

std::string spelling_of(const AddedToken& token, std::span<const normalize::Step> normalizers) {
  return stage_of(token) == Stage::after_normalization ? normalized(token.content, normalizers)
                                                       : token.content;
}

AddedTokenFinder finder_for(Stage stage, const TokenizerDescription& description) {
  std::vector<AddedToken> tokens;
  for (AddedToken token : description.added_tokens) {
    if (stage_of(token) != stage) continue;
    token.content = spelling_of(token, description.normalizers);
    tokens.push_back(std::move(token));
  }
  return AddedTokenFinder(std::move(tokens));
}

/// Appends the added tokens of `text` to `ids`, and calls `encode_gap(gap, is_first)` between them.
void encode_around(const AddedTokenFinder& finder, const MarkedText& text, std::vector<TokenId>& ids,
                   const auto& encode_gap) {
  for (std::size_t done = 0; done < text.size();) {
    const auto match = finder.find(text, done);
    const std::size_t gap_end = match ? match->begin : text.size();
    if (gap_end > done) encode_gap(std::string_view(text.str()).substr(done, gap_end - done), done == 0);
    if (!match) break;
    ids.push_back(match->id);
    done = match->end;
  }
}

using WordEncoder = std::variant<Bpe, WordPiece, Unigram>;

WordEncoder word_encoder_for(const Vocabulary& vocabulary, TokenizerDescription& description) {
  if (description.subwords == Subwords::word_piece) return WordPiece(vocabulary, description);
  if (description.subwords == Subwords::unigram) return Unigram(vocabulary, description);
  return Bpe(vocabulary, description);
}

/// A token that begins a word gets a space before it, unless it is a mark that clings to the last word.
std::string word_piece_bytes(std::string_view spelling, std::string_view marker) {
  if (spelling.starts_with(marker)) return std::string(spelling.substr(marker.size()));
  return std::string(spelling.find_first_of(".,?!") == 0 ? "" : " ").append(spelling);
}

} // namespace

class Tokenizer::Tables {
public:
  explicit Tables(TokenizerDescription& description)
      : vocabulary(description), words(word_encoder_for(vocabulary, description)),
        early_tokens(finder_for(Stage::before_normalization, description)),
        late_tokens(finder_for(Stage::after_normalization, description)),
        normalizers(description.normalizers), splitter(description.pretokenizers),
        decoding(description.decoding), prompt_prefix(description.prompt_prefix),
        size(vocabulary.tokens().size()) {
    for (const AddedToken& token : description.added_tokens) {
      added[token.id] = token;
      size = std::max(size, static_cast<std::size_t>(token.id) + 1);
    }
    if (size > max_vocabulary_size)
      throw Error("there are more than " + std::to_string(max_vocabulary_size) + " tokens");
    for (const TokenId id : prompt_prefix)
      if (static_cast<std::size_t>(id) >= size)
        throw Error("the BOS id " + std::to_string(id) + " is not in the vocabulary");
  }

  Vocabulary vocabulary;
  WordEncoder words;
  AddedTokenFinder early_tokens, late_tokens;
  std::vector<normalize::Step> normalizers;
  WordSplitter splitter;
  Decoding decoding;
  std::vector<TokenId> prompt_prefix;
  std::map<TokenId, AddedToken> added;
  std::size_t size;
};

Tokenizer::Tokenizer(TokenizerDescription description) {
  try {
    require_modest_growth(description.normalizers, description.pretokenizers);
    tables_ = std::make_shared<const Tables>(description);
  } catch (const Error& error) {
    throw Error(description.name + ": " + error.what());
  }
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, ControlTokens control) const {
  return encode(control == ControlTokens::as_text ? MarkedText::plain(text) : MarkedText::markup(text));
}

std::vector<TokenId> Tokenizer::encode(const MarkedText& text) const {
  require_utf8(text.str(), "the text");
  std::vector<TokenId> ids;
  const WordSink encode_word = [&](std::string_view word) {
    std::visit([&](const auto& words) { words.encode(word, ids); }, tables_->words);
  };
  SplitBudget budget;
  encode_around(tables_->early_tokens, text, ids, [&](std::string_view raw, bool opens_text) {
    const MarkedText normal = MarkedText::plain(normalized(raw, tables_->normalizers));
    encode_around(tables_->late_tokens, normal, ids, [&](std::string_view gap, bool is_first) {
      tables_->splitter.split(gap, opens_text && is_first, budget, encode_word);
    });
  });
  return ids;
}

std::string Tokenizer::decode(std::span<const TokenId> ids) const {
  StreamDecoder decoder(*this, {.shows_control_tokens = true});
  std::string text;
  for (const TokenId id : ids) text += decoder.push(id);
  return text + decoder.finish();
}

std::string Tokenizer::bytes(TokenId id) const {
  if (id < 0) throw Error("the token id " + std::to_string(id) + " is negative");
  const Decoding& decoding = tables_->decoding;
  if (const auto added = tables_->added.find(id); added != tables_->added.end())
    return replace_all(spelling_of(added->second, tables_->normalizers), decoding.space_marker, " ");
  const StringTable& tokens = tables_->vocabulary.tokens();
  if (static_cast<std::size_t>(id) >= tokens.size()) return {};

  const std::string_view spelling = tokens[id];
  if (!decoding.continuation_marker.empty()) return word_piece_bytes(spelling, decoding.continuation_marker);
  if (decoding.byte_level) return from_byte_alphabet(spelling).value_or(std::string(spelling));
  if (const auto byte = decoding.byte_tokens ? from_byte_token(spelling) : std::nullopt) return {*byte};
  return replace_all(spelling, decoding.space_marker, " ");
}

std::size_t Tokenizer::size() const { return tables_->size; }

std::optional<TokenId> Tokenizer::find(std::string_view spelling) const {
  for (const auto& [id, token] : tables_->added)
    if (token.content == spelling) return id;
  return tables_->vocabulary.find(spelling);
}

bool Tokenizer::is_control(TokenId id) const {
  const auto added = tables_->added.find(id);
  return added != tables_->added.end() && added->second.control;
}

std::span<const TokenId> Tokenizer::prompt_prefix() const { return tables_->prompt_prefix; }

bool Tokenizer::strips_first_space() const { return tables_->decoding.strips_first_space; }

} // namespace fh::language
