#include "runtime/text/tokenizer_config.h"

#include "runtime/text/gguf_vocabulary.h"
#include "runtime/text/tokenizer_json.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_map>
#include <unordered_set>

namespace fh::language {
namespace {

/// The order matters, because transformers gives new ids in this order to the tokens that the vocabulary
/// lacks.
constexpr std::array usual_roles = {"bos_token", "eos_token", "unk_token", "sep_token",
                                    "pad_token", "cls_token", "mask_token"};

/// The class that AutoTokenizer picks, without "Fast". Only these few change what tokenizer.json says.
std::string class_of(const TokenizerSettings& settings) {
  const std::string family = settings.model_config["model_type"].string_or("");
  std::string name = settings.tokenizer_config["tokenizer_class"].string_or(
      settings.model_config["tokenizer_class"].string_or(""));
  // For these families transformers passes over the class that the files name.
  if (family == "mistral" || family == "phi3" || family.starts_with("granite")) return "";
  if (family == "qwen2" || family.starts_with("qwen3_5")) return "Qwen2Tokenizer";
  if (name.starts_with("Qwen3_5Tokenizer") || (name.empty() && family.starts_with("qwen3")))
    return "Qwen2Tokenizer";
  if (name.empty() && (family == "gemma2" || family.starts_with("gemma3"))) return "GemmaTokenizer";
  if (name.empty() && family == "gpt2") return "GPT2Tokenizer";
  if (name.empty() && family == "mamba2") return "GPTNeoXTokenizer";
  if (name.empty() && family == "bert") return "BertTokenizer";
  if (name.empty() && family == "roberta") return "RobertaTokenizer";
  if (name.empty() && family == "xlm-roberta") return "XLMRobertaTokenizer";
  if (name.ends_with("Fast")) name.resize(name.size() - 4);
  return name;
}

bool is_like_gpt2(const std::string& name) { return name == "GPT2Tokenizer" || name == "GPTNeoXTokenizer"; }

ChatTemplate::NamedTokens default_tokens(const std::string& name) {
  const std::string end = "<|endoftext|>";
  if (name == "LlamaTokenizer") return {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};
  if (name == "Qwen2Tokenizer") return {{"eos_token", end}, {"unk_token", end}, {"pad_token", end}};
  if (name == "GemmaTokenizer")
    return {{"bos_token", "<bos>"},
            {"eos_token", "<eos>"},
            {"unk_token", "<unk>"},
            {"pad_token", "<pad>"},
            {"mask_token", "<mask>"}};
  if (is_like_gpt2(name)) return {{"bos_token", end}, {"eos_token", end}, {"unk_token", end}};
  return {};
}

void apply_prefix_space(const std::string& name, const Json& config, TokenizerDescription& description) {
  std::vector<pretokenize::Step>& steps = description.pretokenizers;
  const auto is_byte_level = [](const auto& step) {
    return std::holds_alternative<pretokenize::ByteLevel>(step);
  };
  if (std::ranges::any_of(steps, is_byte_level)) {
    if (!is_like_gpt2(name) && name != "RobertaTokenizer" && name != "Qwen2Tokenizer") return;
    std::erase_if(steps,
                  [](const auto& step) { return std::holds_alternative<pretokenize::PrefixSpace>(step); });
    // Qwen2's class cuts the words first, and so gives each of them a space.
    if (config["add_prefix_space"].boolean_or(false))
      steps.emplace(name != "Qwen2Tokenizer" ? steps.begin() : std::ranges::find_if(steps, is_byte_level),
                    pretokenize::PrefixSpace{});
  } else if (name == "LlamaTokenizer") {
    using enum pretokenize::Metaspace::Prefix;
    const bool adds_space = config["add_prefix_space"].boolean_or(true);
    const auto where = config["legacy"].boolean_or(false) ? always : first;
    description.normalizers.clear();
    steps = {pretokenize::Metaspace{space_marker, adds_space ? where : never, false}};
    description.decoding.strips_first_space = adds_space;
  } else if (name == "XLMRobertaTokenizer" && description.subwords == Subwords::unigram) {
    using enum pretokenize::Metaspace::Prefix;
    steps = {
        pretokenize::Split{pretokenize::unspaced_pattern, true},
        pretokenize::Metaspace{space_marker, config["add_prefix_space"].boolean_or(true) ? always : never}};
  }
}

void apply_bert_settings(const Json& config, TokenizerDescription& description) {
  for (normalize::Step& step : description.normalizers)
    if (auto* bert = std::get_if<normalize::Bert>(&step)) {
      bert->lowercases = config["do_lower_case"].boolean_or(bert->lowercases);
      bert->isolates_ideographs = config["tokenize_chinese_chars"].boolean_or(bert->isolates_ideographs);
      if (const Json accents = config["strip_accents"]; !accents.is_null())
        bert->strips_accents = accents.boolean_or(false);
    }
}

/// Adds tokens as the `tokenizers` library does: one that is known keeps its id, and a new one gets the next
/// free id, whichever id its file states.
class TokenAdder {
public:
  explicit TokenAdder(TokenizerDescription& description)
      : description_(description), next_id_(static_cast<TokenId>(description.tokens.size())) {
    for (std::size_t i = 0; i < description.added_tokens.size(); ++i) {
      places_[description.added_tokens[i].content] = i;
      next_id_ = std::max(next_id_, description.added_tokens[i].id + 1);
    }
  }

  bool is_added(const std::string& content) const { return places_.contains(content); }
  bool knows(const std::string& content) { return is_added(content) || find_in_vocabulary(content); }

  void add(AddedToken token) {
    if (token.content.empty()) return;
    const auto [place, is_new] = places_.emplace(token.content, description_.added_tokens.size());
    if (is_new) {
      const std::optional<TokenId> id = find_in_vocabulary(token.content);
      description_.added_tokens.push_back({.id = id ? *id : next_id_++});
    }
    AddedToken& listed = description_.added_tokens[place->second];
    token.id = listed.id;
    listed = std::move(token);
  }

private:
  /// Few checkpoints need the index, so it is made on first use.
  std::optional<TokenId> find_in_vocabulary(std::string_view content) {
    if (vocabulary_.empty())
      for (TokenId id = 0; id < std::ssize(description_.tokens); ++id)
        vocabulary_.emplace(description_.tokens[id], id);
    const auto found = vocabulary_.find(content);
    return found != vocabulary_.end() ? std::optional(found->second) : std::nullopt;
  }

  TokenizerDescription& description_;
  TokenId next_id_;
  std::unordered_map<std::string, std::size_t> places_; ///< in the list of added tokens
  std::unordered_map<std::string_view, TokenId> vocabulary_;
};

/// The tokens that the settings call special, each a string or an object with its `content`.
class SpecialTokens {
public:
  /// What a later file says of a role replaces what an earlier one did. A null leaves the role empty.
  void read(const Json& file) {
    for (const auto& [key, value] : file.members())
      if (key == "additional_special_tokens" || key == "extra_special_tokens") {
        if (value.is_object())
          for (const auto& [role, token] : value.members()) by_role_[role] = token;
        else
          for (const Json& token : value.elements()) others_.push_back(token);
      } else if (std::ranges::count(usual_roles, key) != 0 ||
                 (key.ends_with("_token") && value.is_string())) {
        by_role_[key] = value;
      }
  }

  bool mentions(const std::string& role) const { return by_role_.contains(role); }

  ChatTemplate::NamedTokens named() const {
    ChatTemplate::NamedTokens tokens;
    for (const auto& [role, token] : by_role_)
      if (!token.is_null()) tokens[role] = as_control(token).content;
    return tokens;
  }

  std::vector<AddedToken> all() const {
    std::vector<AddedToken> tokens;
    const auto append = [&](const Json& token) {
      if (!token.is_null()) tokens.push_back(as_control(token));
    };
    for (const char* role : usual_roles)
      if (mentions(role)) append(by_role_.at(role));
    for (const auto& [role, token] : by_role_) append(token);
    std::ranges::for_each(others_, append);
    return tokens;
  }

private:
  static AddedToken as_control(const Json& setting) {
    AddedToken token =
        setting.is_object() ? read_added_token(setting) : AddedToken{.content = setting.string()};
    token.control = true;
    return token;
  }

  std::map<std::string, Json> by_role_;
  std::vector<Json> others_;
};

/// The tokens of added_tokens_decoder, by the ids that it states.
std::map<std::int64_t, AddedToken> decoder_tokens(const Json& decoder) {
  std::map<std::int64_t, AddedToken> tokens;
  for (const auto& [key, token] : decoder.members()) {
    std::int64_t id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size()) token.fail("is not under a token's id");
    tokens[id] = read_added_token(token);
  }
  return tokens;
}

/// Reads added_tokens.json in the same way. A token that tokenizer.json already has is skipped.
std::map<std::int64_t, AddedToken> legacy_tokens(const Json& file, const TokenAdder& adder) {
  std::map<std::int64_t, AddedToken> tokens;
  for (const auto& [content, id] : file.members())
    if (!adder.is_added(content)) tokens[id.integer()] = {.content = content, .normalized = true};
  return tokens;
}

} // namespace

ChatTemplate::NamedTokens apply_tokenizer_settings(const TokenizerSettings& settings,
                                                   TokenizerDescription& description) {
  const Json& config = settings.tokenizer_config;
  for (const char* key : {"split_special_tokens", "fix_mistral_regex"})
    if (config[key].boolean_or(false)) config[key].fail("is not supported");
  const std::string tokenizer_class = class_of(settings);
  apply_prefix_space(tokenizer_class, config, description);
  if (tokenizer_class == "BertTokenizer") apply_bert_settings(config, description);

  // The two older files count only where added_tokens_decoder has not replaced them.
  const Json decoder = config["added_tokens_decoder"];
  SpecialTokens special;
  special.read(config);
  if (decoder.is_null()) special.read(settings.special_tokens_map);
  const std::vector<AddedToken> controls = special.all();
  std::unordered_set<std::string_view> control_spellings;
  for (const AddedToken& token : controls) control_spellings.insert(token.content);

  TokenAdder adder(description);
  for (auto& [id, token] :
       decoder.is_null() ? legacy_tokens(settings.added_tokens, adder) : decoder_tokens(decoder)) {
    if (!adder.is_added(token.content) && control_spellings.contains(token.content)) token.control = true;
    adder.add(std::move(token));
  }
  for (const AddedToken& token : controls)
    if (!adder.is_added(token.content)) adder.add(token);

  ChatTemplate::NamedTokens named = special.named();
  for (const auto& [role, content] : default_tokens(tokenizer_class)) {
    if (special.mentions(role) || !adder.knows(content)) continue;
    named[role] = content;
    if (!adder.is_added(content)) adder.add({.content = content, .control = true});
  }
  return named;
}

} // namespace fh::language
