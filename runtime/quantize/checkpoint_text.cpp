#include "runtime/quantize/checkpoint_text.h"

#include "runtime/text/byte_spelling.h"
#include "runtime/text/gguf_splitting.h"
#include "runtime/text/gguf_vocabulary.h"

#include <algorithm>
#include <unordered_map>

namespace fh::quantize {
namespace {

using io::GgufValue;
using language::TokenKind;
using Type = GgufValue::Type;
namespace normalize = language::normalize;
namespace pretokenize = language::pretokenize;

/// Writes a tokenizer as GGUF metadata, which is the reverse of runtime/text/gguf_vocabulary.cpp.
class VocabularyWriter {
public:
  explicit VocabularyWriter(language::TokenizerDescription description)
      : description_(std::move(description)) {}

  io::GgufMetadata write(const language::Codec& codec, int64_t token_count) {
    if (description_.subwords != language::Subwords::bpe) fail("it is not BPE");
    write_tokens(token_count);
    if (description_.decoding.byte_level)
      write_byte_level();
    else
      write_sentencepiece();
    set_flag("ggml.add_space_prefix", description_.decoding.strips_first_space);
    set_flag("ggml.clean_spaces", false);
    write_ids("fhc.lstrip_ids", &language::AddedToken::strips_left);
    write_ids("fhc.rstrip_ids", &language::AddedToken::strips_right);
    write_ids("fhc.normalized_ids", &language::AddedToken::normalized);
    write_conventions(codec);
    return std::move(metadata_);
  }

private:
  [[noreturn]] void fail(const std::string& problem) const {
    throw language::Error(description_.name + " cannot go into a GGUF file: " + problem);
  }

  void set(const std::string& key, GgufValue value) {
    metadata_.insert_or_assign("tokenizer." + key, std::move(value));
  }
  void set_flag(const std::string& key, bool value) {
    set(key, GgufValue::of_number(Type::boolean, value ? 1 : 0));
  }
  void set_id(const std::string& role, language::TokenId id) {
    set("ggml." + role + "_token_id", GgufValue::of_number(Type::u32, id));
  }
  void set_strings(const std::string& key, const std::vector<std::string>& strings) {
    set(key, GgufValue::of_strings({strings.begin(), strings.end()}));
  }

  /// GGUF has no key for how an added token is matched, so fhc has its own, which llama.cpp passes over.
  void write_ids(const std::string& key, bool language::AddedToken::* property) {
    std::vector<double> ids;
    for (const language::AddedToken& token : description_.added_tokens)
      if (token.*property) ids.push_back(token.id);
    if (!ids.empty()) set(key, GgufValue::of_numbers(Type::i32, ids));
  }

  TokenKind kind_of(std::string_view spelling, TokenKind usual) const {
    if (!description_.byte_fallback) return usual;
    if (spelling == description_.unknown_token) return TokenKind::unknown;
    return language::from_byte_token(spelling) ? TokenKind::byte : usual;
  }

  /// llama.cpp needs a distinct token for each row of the embedding.
  void write_tokens(int64_t token_count) {
    for (int64_t id = 0; id < token_count; ++id) tokens_.push_back("[PAD" + std::to_string(id) + "]");
    std::vector<double> kinds(token_count, static_cast<int>(TokenKind::unused));
    const auto add = [&](int64_t id, std::string_view spelling, TokenKind usual) {
      if (id >= token_count)
        fail("it has the id " + std::to_string(id) + ", but the embedding has " +
             std::to_string(token_count) + " rows");
      tokens_[id] = spelling;
      kinds[id] = static_cast<int>(kind_of(spelling, usual));
    };
    for (int64_t id = 0; id < std::ssize(description_.tokens); ++id)
      if (!description_.tokens[id].empty()) add(id, description_.tokens[id], TokenKind::normal);
    for (const language::AddedToken& token : description_.added_tokens)
      add(token.id, token.content, token.control ? TokenKind::control : TokenKind::user_defined);
    set_strings("ggml.tokens", tokens_);
    set("ggml.token_type", GgufValue::of_numbers(Type::i32, kinds));
  }

  std::string_view splitting_name() const {
    std::vector<std::string_view> patterns;
    for (const pretokenize::Step& step : description_.pretokenizers)
      if (const auto* split = std::get_if<pretokenize::Split>(&step))
        patterns.emplace_back(split->pattern);
      else if (!std::holds_alternative<pretokenize::ByteLevel>(step))
        fail("it adds spaces to the text");
    // Only a pattern that stands alone matches all of a text, and so leaves no gaps to drop.
    for (const pretokenize::Step& step : description_.pretokenizers)
      if (const auto* split = std::get_if<pretokenize::Split>(&step);
          split && split->drops_gaps && patterns.size() > 1)
        fail("it drops parts of the text");
    const auto is_nfc = [](const normalize::Step& step) {
      return std::holds_alternative<normalize::Nfc>(step);
    };
    if (!std::ranges::all_of(description_.normalizers, is_nfc)) fail("it has a normalizer other than NFC");
    for (const language::GgufSplitting& known : language::gguf_splittings())
      if (known.patterns == patterns && known.composes == !description_.normalizers.empty() &&
          known.whole_words_first == description_.whole_words_first)
        return known.names.front();
    fail("GGUF has no name for the way in which it cuts a text into words");
  }

  void write_byte_level() {
    set("ggml.model", GgufValue::of_string("gpt2"));
    set("ggml.pre", GgufValue::of_string(splitting_name()));
    std::vector<std::string> merges;
    for (size_t i = 0; i < description_.merges.size(); i += 2)
      merges.push_back(std::string(description_.merges[i]).append(" ").append(description_.merges[i + 1]));
    set_strings("ggml.merges", merges);
  }

  /// A token's score stands for the rank of the first merge that makes it.
  void write_sentencepiece() {
    const auto is_metaspace = [](const pretokenize::Step& step) {
      return std::holds_alternative<pretokenize::Metaspace>(step);
    };
    if (!description_.byte_fallback || description_.decoding.space_marker != language::space_marker ||
        !std::ranges::all_of(description_.pretokenizers, is_metaspace))
      fail("it is neither byte-level BPE nor like SentencePiece");
    std::unordered_map<std::string, double> ranks;
    for (size_t i = 0; i < description_.merges.size(); i += 2)
      ranks.emplace(std::string(description_.merges[i]).append(description_.merges[i + 1]), ranks.size());
    std::vector<double> scores;
    scores.reserve(tokens_.size());
    for (const std::string& token : tokens_)
      scores.push_back(ranks.contains(token) ? -ranks.at(token) : -1e9);
    set("ggml.model", GgufValue::of_string("llama"));
    set("ggml.pre", GgufValue::of_string("default"));
    // llama.cpp puts a space after every control token, which few of these tokenizers do.
    for (const pretokenize::Step& step : description_.pretokenizers) {
      const auto& spaces = std::get<pretokenize::Metaspace>(step);
      set("fhc.prepend_scheme",
          GgufValue::of_string(pretokenize::prefix_names.at(static_cast<size_t>(spaces.prefix))));
      set_flag("fhc.splits_at_spaces", spaces.split);
    }
    set("ggml.scores", GgufValue::of_numbers(Type::f32, scores));
  }

  void write_conventions(const language::Codec& codec) {
    const language::Conventions& conventions = codec.conventions();
    std::vector<language::TokenId> ends = conventions.end_tokens;
    std::vector<std::string> end_roles = {"eos", "eot", "eom"};
    for (const auto& [variable, role] : {std::pair("bos_token", "bos"),
                                         {"eos_token", "eos"},
                                         {"unk_token", "unknown"},
                                         {"pad_token", "padding"}}) {
      const auto named = conventions.named_tokens.find(variable);
      const auto id =
          named != conventions.named_tokens.end() ? codec.tokenizer().find(named->second) : std::nullopt;
      if (!id) continue;
      set_id(role, *id);
      if (std::erase(end_roles, role) != 0) std::erase(ends, *id);
    }
    std::erase_if(ends, [&](language::TokenId id) { return id >= std::ssize(tokens_); });
    if (ends.size() > end_roles.size())
      for (const language::TokenId id :
           language::usual_ends(std::vector<std::string_view>(tokens_.begin(), tokens_.end())))
        std::erase(ends, id);
    if (ends.size() > end_roles.size()) fail("it has more end tokens than GGUF has keys for");
    for (size_t i = 0; i < ends.size(); ++i) set_id(end_roles[i], ends[i]);

    if (description_.prompt_prefix.size() > 1) fail("it puts more than one token before a text");
    if (!description_.prompt_prefix.empty()) set_id("bos", description_.prompt_prefix.front());
    set_flag("ggml.add_bos_token", !description_.prompt_prefix.empty());
    if (codec.has_chat_template()) set("chat_template", GgufValue::of_string(conventions.chat_template));
    if (!conventions.tool_template.empty())
      set("chat_template.tool_use", GgufValue::of_string(conventions.tool_template));
  }

  language::TokenizerDescription description_;
  std::vector<std::string> tokens_;
  io::GgufMetadata metadata_;
};

} // namespace

io::GgufMetadata gguf_vocabulary_of(const TextFiles& files, int64_t token_count, const std::string& origin) {
  const auto lookup = [&](std::string_view name) {
    const auto found = files.find(name);
    return found != files.end() ? std::optional<std::string_view>(found->second) : std::nullopt;
  };
  if (lookup("tokenizer.json"))
    return VocabularyWriter(language::describe_tokenizer(lookup, origin))
        .write(language::Codec::from_files(lookup, origin), token_count);
  // A run that began from a GGUF file carries that file's vocabulary.
  if (const auto gguf = lookup(io::gguf_vocabulary_file)) return io::parse_gguf_metadata(*gguf, origin);
  return {{"tokenizer.ggml.model", GgufValue::of_string("none")}};
}

TextFiles text_files_of(const io::Checkpoint& checkpoint) {
  TextFiles files;
  for (const std::string_view name : io::checkpoint_text_files)
    if (std::optional<std::string> contents = checkpoint.text_file(name))
      files.emplace(name, std::move(*contents));
  return files;
}

} // namespace fh::quantize
