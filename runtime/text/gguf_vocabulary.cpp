#include "runtime/text/gguf_vocabulary.h"

#include "runtime/checkpoints/gguf.h"
#include "runtime/text/gguf_splitting.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

namespace fh::language {
namespace {

using io::GgufValue;

class VocabularyReader {
public:
  VocabularyReader(std::string_view contents, const std::string& name)
      : name_(name), metadata_(io::parse_gguf_metadata(contents, name)),
        tokens_(required("ggml.tokens", &GgufValue::strings)),
        model_(required("ggml.model", &GgufValue::string)) {
    if (tokens_.empty() || tokens_.size() > max_vocabulary_size)
      fail("ggml.tokens", "must have from 1 to " + std::to_string(max_vocabulary_size) + " tokens");
    if (model_ != "llama" && model_ != "gpt2" && model_ != "gemma4")
      fail("ggml.model",
           "is '" + std::string(model_) + "', but only 'llama', 'gpt2' and 'gemma4' are supported");
    if (const auto suppressed = given("ggml.suppress_tokens", &GgufValue::numbers);
        suppressed && !suppressed->empty())
      fail("ggml.suppress_tokens", "is not supported");
  }

  Codec read() const {
    TokenizerDescription description{.name = name_};
    const std::vector<TokenKind> kinds = read_kinds();
    add_tokens(description, kinds);
    const bool usually_adds_bos =
        model_ == "gpt2" ? describe_byte_level(description) : describe_sentencepiece(description, kinds);
    // Early files of Gemma 4 say that there is no BOS, though the model needs one.
    if (const auto bos = id_of("bos");
        bos && (flag("ggml.add_bos_token", usually_adds_bos) || model_ == "gemma4"))
      description.prompt_prefix = {*bos};
    Conventions conventions = read_conventions();
    return {Tokenizer(std::move(description)), std::move(conventions)};
  }

private:
  template <typename Value>
  using Getter = std::optional<Value> (GgufValue::*)() const;

  [[noreturn]] void fail(const std::string& key, const std::string& problem) const {
    throw Error(name_ + ": tokenizer." + key + " " + problem);
  }

  template <typename Value>
  std::optional<Value> given(const std::string& key, Getter<Value> get) const {
    const auto found = metadata_.find("tokenizer." + key);
    if (found == metadata_.end()) return std::nullopt;
    std::optional<Value> value = (found->second.*get)();
    if (!value) fail(key, "has the wrong type");
    return value;
  }

  template <typename Value>
  Value required(const std::string& key, Getter<Value> get) const {
    std::optional<Value> value = given(key, get);
    if (!value) fail(key, "is missing");
    return std::move(*value);
  }

  bool flag(const std::string& key, bool otherwise) const {
    return given(key, &GgufValue::number).value_or(otherwise ? 1 : 0) != 0;
  }

  std::vector<double> per_token(const std::string& key, double otherwise) const {
    std::optional<std::vector<double>> values = given(key, &GgufValue::numbers);
    if (values && values->size() < tokens_.size())
      fail(key, "has " + std::to_string(values->size()) + " values for " + std::to_string(tokens_.size()) +
                    " tokens");
    return std::move(values).value_or(std::vector(tokens_.size(), otherwise));
  }

  bool is_sentencepiece() const { return model_ == "llama"; }

  /// Reads the id of a special token. Writers store -1 for none, sometimes as an unsigned number.
  std::optional<TokenId> id_of(const std::string& role) const {
    constexpr std::array<std::string_view, 3> first_pieces = {"unknown", "bos", "eos"};
    const auto* piece = std::ranges::find(first_pieces, role);
    const double usual = is_sentencepiece() && piece != first_pieces.end()
                             ? static_cast<double>(piece - first_pieces.begin())
                             : -1;
    const std::string key = "ggml." + role + "_token_id";
    const double id = given(key, &GgufValue::number).value_or(usual);
    if (id < 0 || id == UINT32_MAX) return std::nullopt;
    if (!(id < static_cast<double>(tokens_.size())))
      fail(key, "is past the last of the " + std::to_string(tokens_.size()) + " tokens");
    return static_cast<TokenId>(id);
  }

  std::vector<TokenKind> read_kinds() const {
    std::vector<TokenKind> kinds;
    for (const double kind : per_token("ggml.token_type", 1))
      kinds.push_back(kind >= 1 && kind <= static_cast<int>(TokenKind::byte) ? static_cast<TokenKind>(kind)
                                                                             : TokenKind::normal);
    // Converters often miss that an end token is a control token, and llama.cpp mends that too.
    for (const TokenId id : usual_ends(tokens_)) kinds[id] = TokenKind::control;
    // Gemma 4's converter makes these ordinary so that they are printed, but then a message could spell them.
    constexpr std::array<std::string_view, 6> gemma_controls = {
        "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<tool_response|>", "<|\"|>"};
    for (std::size_t id = 0; model_ == "gemma4" && id < tokens_.size(); ++id)
      if (std::ranges::count(gemma_controls, tokens_[id]) != 0) kinds[id] = TokenKind::control;
    return kinds;
  }

  void add_tokens(TokenizerDescription& description, const std::vector<TokenKind>& kinds) const {
    const auto listed = [&](const std::string& key) {
      const std::vector<double> ids = given(key, &GgufValue::numbers).value_or(std::vector<double>());
      return std::unordered_set(ids.begin(), ids.end());
    };
    const auto strip_left = listed("fhc.lstrip_ids"), strip_right = listed("fhc.rstrip_ids");
    const auto normalized = listed("fhc.normalized_ids");
    // Phi-3's tags take the white space after them, and its files have no key that says so.
    const bool is_phi3 = is_sentencepiece() && strip_right.empty() &&
                         std::ranges::count(tokens_, std::string_view("<|placeholder1|>")) != 0;
    const auto is_phi3_tag = [&](std::string_view token) {
      return is_phi3 && (token == "</s>" || (token.starts_with("<|") && token != "<|endoftext|>"));
    };
    for (TokenId id = 0; id < std::ssize(tokens_); ++id) {
      // Converters pad a vocabulary to the size of the embedding with unused tokens.
      description.tokens.push_back(kinds[id] == TokenKind::unused ? "" : tokens_[id]);
      const bool control = kinds[id] == TokenKind::control || kinds[id] == TokenKind::unknown;
      if (control || kinds[id] == TokenKind::user_defined)
        description.added_tokens.push_back(
            {.id = id,
             .content = std::string(tokens_[id]),
             .control = control,
             .normalized = !control && normalized.contains(id),
             .strips_left = strip_left.contains(id),
             .strips_right = strip_right.contains(id) || is_phi3_tag(tokens_[id])});
    }
  }

  /// The keys under "fhc." are those of runtime/quantize/checkpoint_text.cpp.
  pretokenize::Metaspace read_spaces(std::string_view scheme) const {
    const auto prefix = pretokenize::prefix_named(scheme);
    if (!prefix) fail("fhc.prepend_scheme", "is not never, first or always");
    return {space_marker, *prefix, flag("fhc.splits_at_spaces", false)};
  }

  /// Returns whether such a vocabulary usually adds a BOS, as does the next function.
  bool describe_sentencepiece(TokenizerDescription& description, const std::vector<TokenKind>& kinds) const {
    // Gemma 4 spells its tokens as SentencePiece does, but has merges in place of scores.
    if (is_sentencepiece())
      read_scores(description, kinds);
    else
      read_merges(description);
    const bool adds_space = flag("ggml.add_space_prefix", is_sentencepiece());
    if (const auto scheme = given("fhc.prepend_scheme", &GgufValue::string)) {
      description.pretokenizers.emplace_back(read_spaces(*scheme));
    } else {
      if (adds_space) description.normalizers.emplace_back(normalize::Prepend{space_marker});
      description.normalizers.emplace_back(normalize::Replace{" ", space_marker});
    }
    description.decoding = {
        .byte_tokens = true, .space_marker = space_marker, .strips_first_space = adds_space};
    description.byte_fallback = description.fuse_unknown = true;
    if (const auto unknown = id_of("unknown")) description.unknown_token = tokens_[*unknown];
    return true;
  }

  bool describe_byte_level(TokenizerDescription& description) const {
    const GgufSplitting& splitting =
        find_splitting(given("ggml.pre", &GgufValue::string).value_or("default"));
    if (splitting.composes) description.normalizers.emplace_back(normalize::Nfc{});
    for (const std::string_view pattern : splitting.patterns)
      description.pretokenizers.emplace_back(pretokenize::Split{std::string(pattern)});
    description.pretokenizers.emplace_back(pretokenize::ByteLevel{});
    description.whole_words_first = splitting.whole_words_first;
    description.decoding.byte_level = true;
    read_merges(description);
    return splitting.adds_bos;
  }

  void read_scores(TokenizerDescription& description, const std::vector<TokenKind>& kinds) const {
    const std::vector<double> scores = per_token("ggml.scores", 0);
    for (std::size_t id = 0; id < tokens_.size(); ++id)
      description.scores.push_back(kinds[id] == TokenKind::normal ? static_cast<float>(scores[id]) : NAN);
  }

  void read_merges(TokenizerDescription& description) const {
    for (const std::string_view merge : required("ggml.merges", &GgufValue::strings)) {
      const std::size_t space = merge.find(' ', 1);
      if (space == std::string_view::npos)
        fail("ggml.merges", "has '" + std::string(merge) + "', which is no pair");
      description.merges.push_back(merge.substr(0, space));
      description.merges.push_back(merge.substr(space + 1));
    }
  }

  const GgufSplitting& find_splitting(std::string_view wanted) const {
    std::string names;
    for (const GgufSplitting& splitting : gguf_splittings()) {
      for (const std::string_view name : splitting.names) {
        if (name == wanted) return splitting;
        names.append(names.empty() ? "" : ", ").append(name);
      }
    }
    fail("ggml.pre", "is '" + std::string(wanted) + "', which is not supported; these are: " + names);
  }

  Conventions read_conventions() const {
    Conventions conventions{
        .chat_template = std::string(given("chat_template", &GgufValue::string).value_or("")),
        .tool_template = std::string(given("chat_template.tool_use", &GgufValue::string).value_or("")),
        .chat_template_name = "the chat template in " + name_};
    for (const auto& [variable, role] : {std::pair("bos_token", "bos"),
                                         {"eos_token", "eos"},
                                         {"unk_token", "unknown"},
                                         {"pad_token", "padding"}})
      if (const auto id = id_of(role)) conventions.named_tokens[variable] = tokens_[*id];
    for (const char* role : {"eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"})
      if (const auto id = id_of(role)) conventions.end_tokens.push_back(*id);
    for (const TokenId id : usual_ends(tokens_)) conventions.end_tokens.push_back(id);
    return conventions;
  }

  std::string name_;
  io::GgufMetadata metadata_;
  std::vector<std::string_view> tokens_;
  std::string_view model_;
};

} // namespace

std::vector<TokenId> usual_ends(std::span<const std::string_view> tokens) {
  static const std::unordered_set<std::string_view> spellings = {
      // These end a text or a turn.
      "</s>", "<eos>", "[EOS]", "<|endoftext|>", "<|end_of_text|>", "<\uFF5Cend\u2581of\u2581sentence\uFF5C>",
      "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<EOT>", "_<EOT>", "[EOT]", "<|im_end|>", "<|end|>",
      "<end_of_turn>", "<end_of_utterance>", "<turn|>", "<|return|>",
      // These end a call of a tool.
      "<|call|>", "<|tool_response>",
      // These end the file that a model of code is filling in.
      "<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<reponame>",
      "<|file_sep|>"};
  std::vector<TokenId> ends;
  for (TokenId id = 0; id < std::ssize(tokens); ++id)
    if (spellings.contains(tokens[id])) ends.push_back(id);
  const auto drop_beside = [&](std::string_view other, std::string_view dropped) {
    if (std::ranges::any_of(ends, [&](TokenId id) { return tokens[id] == other; }))
      std::erase_if(ends, [&](TokenId id) { return tokens[id] == dropped; });
  };
  drop_beside("<|return|>", "<|end|>"); // In gpt-oss it ends the thinking, and the answer follows.
  drop_beside("<eos>", "</s>");         // In Gemma it is a tag of HTML.
  return ends;
}

Codec read_gguf_vocabulary(std::string_view contents, const std::string& name) {
  return VocabularyReader(contents, name).read();
}

} // namespace fh::language
