#include "runtime/text/tokenizer_json.h"

#include <algorithm>
#include <string>
#include <vector>

namespace fh::language {
namespace {

constexpr std::size_t max_steps = 16;
constexpr std::size_t max_prefix_tokens = 64;

[[noreturn]] void refuse(const Json& setting) {
  setting.fail(setting.is_string() ? "is '" + setting.string() + "', which is not supported"
                                   : "is not supported");
}

void require_off(const Json& flag) {
  if (flag.boolean_or(false)) refuse(flag);
}

TokenId token_id(const Json& value) {
  const std::int64_t id = value.integer();
  if (id < 0 || id >= std::int64_t{max_vocabulary_size})
    value.fail("must be from 0 to " + std::to_string(max_vocabulary_size - 1));
  return static_cast<TokenId>(id);
}

/// The steps of a stage, with every `Sequence` replaced by what it lists under `key`.
std::vector<Json> steps_of(const Json& stage, const std::string& key) {
  if (stage.is_null()) return {};
  if (stage["type"].string() != "Sequence") return {stage};
  std::vector<Json> steps;
  for (const Json& member : stage[key].elements()) {
    for (Json& step : steps_of(member, key)) steps.push_back(std::move(step));
    if (steps.size() > max_steps) stage.fail("has more than " + std::to_string(max_steps) + " steps");
  }
  return steps;
}

std::string literal_pattern(const Json& pattern) {
  if (!pattern["Regex"].is_null()) refuse(pattern["Regex"]);
  return pattern["String"].string();
}

std::string escaped_for_regex(std::string_view literal) {
  std::string pattern;
  for (const char byte : literal) {
    if (std::string_view(R"(\^$.|?*+()[]{})").find(byte) != std::string_view::npos) pattern += '\\';
    pattern += byte;
  }
  return pattern;
}

normalize::Step read_normalizer(const Json& step) {
  const std::string type = step["type"].string();
  if (type == "NFC") return normalize::Nfc{};
  if (type == "Prepend") return normalize::Prepend{step["prepend"].string()};
  if (type == "Replace")
    return normalize::Replace{literal_pattern(step["pattern"]), step["content"].string()};
  refuse(step["type"]);
}

pretokenize::Split read_split(const Json& step) {
  // Inverted, the pattern says what is not removed.
  const bool drops_gaps = step["behavior"].string() == "Removed" && step["invert"].boolean_or(false);
  if (step["behavior"].string() != "Isolated" && !drops_gaps) refuse(step["behavior"]);
  const Json pattern = step["pattern"];
  return {pattern["Regex"].is_null() ? escaped_for_regex(pattern["String"].string())
                                     : pattern["Regex"].string(),
          drops_gaps};
}

/// Gemma splits at spaces after its normalizer has replaced them all, which does nothing.
bool is_idle_split(const Json& step, const TokenizerDescription& description) {
  if (step["type"].string() != "Split" || step["invert"].boolean_or(false) ||
      step["pattern"]["String"].string_or("") != " " || description.normalizers.empty() ||
      !description.pretokenizers.empty())
    return false;
  const auto* replace = std::get_if<normalize::Replace>(&description.normalizers.back());
  return replace != nullptr && replace->from == " " && replace->to.find(' ') == std::string::npos;
}

pretokenize::Metaspace read_metaspace(const Json& step) {
  const auto prefix = pretokenize::prefix_named(
      step["prepend_scheme"].string_or(step["add_prefix_space"].boolean_or(true) ? "always" : "never"));
  if (!prefix) refuse(step["prepend_scheme"]);
  if (step["replacement"].string().empty()) refuse(step["replacement"]);
  return {.marker = step["replacement"].string(), .prefix = *prefix, .split = step["split"].boolean_or(true)};
}

void read_pretokenizer(const Json& step, std::vector<pretokenize::Step>& steps) {
  const std::string type = step["type"].string();
  if (type == "ByteLevel") {
    if (step["add_prefix_space"].boolean_or(true)) steps.emplace_back(pretokenize::PrefixSpace{});
    if (step["use_regex"].boolean_or(true)) steps.emplace_back(pretokenize::Split{pretokenize::gpt2_pattern});
    steps.emplace_back(pretokenize::ByteLevel{});
  } else if (type == "Digits") {
    steps.emplace_back(
        pretokenize::Split{step["individual_digits"].boolean_or(false) ? R"(\p{N})" : R"(\p{N}+)"});
  } else if (type == "Split") {
    steps.emplace_back(read_split(step));
  } else if (type == "Metaspace") {
    steps.emplace_back(read_metaspace(step));
  } else {
    refuse(step["type"]);
  }
}

Decoding read_decoder(const Json& stage) {
  if (stage.is_null()) stage.fail("is missing, so tokens could not be turned back into text");
  Decoding decoding;
  bool fused = false;
  for (const Json& step : steps_of(stage, "decoders")) {
    const std::string type = step["type"].string();
    if (type == "ByteLevel") {
      decoding.byte_level = true;
    } else if (type == "ByteFallback") {
      decoding.byte_tokens = true;
    } else if (type == "Fuse") {
      fused = true;
    } else if (type == "Replace") {
      if (step["content"].string() != " ") refuse(step["content"]);
      decoding.space_marker = literal_pattern(step["pattern"]);
    } else if (type == "Strip") {
      if (!fused || step["content"].string() != " " || step["start"].integer() != 1 ||
          step["stop"].integer() != 0)
        step.fail("is a Strip of other than the first space of the text, which is not supported");
      decoding.strips_first_space = true;
    } else if (type == "Metaspace") {
      const pretokenize::Metaspace metaspace = read_metaspace(step);
      decoding.space_marker = metaspace.marker;
      decoding.strips_first_space = metaspace.prefix != pretokenize::Metaspace::Prefix::never;
    } else {
      refuse(step["type"]);
    }
  }
  return decoding;
}

// What the post-processor puts after a text is left out, since a prompt is there to be continued.
std::vector<TokenId> read_prompt_prefix(const Json& stage) {
  std::vector<TokenId> prefix;
  for (const Json& step : steps_of(stage, "processors")) {
    if (step["type"].string() == "ByteLevel") continue; // It changes only offsets, and no ids.
    if (step["type"].string() != "TemplateProcessing") refuse(step["type"]);
    std::vector<TokenId> ids;
    for (const Json& piece : step["single"].elements()) {
      if (piece["SpecialToken"].is_null()) break;
      const Json listed = step["special_tokens"][piece["SpecialToken"]["id"].string()]["ids"];
      if (listed.is_null()) listed.fail("is missing");
      for (const Json& id : listed.elements()) ids.push_back(token_id(id));
      if (prefix.size() + ids.size() > max_prefix_tokens)
        stage.fail("puts more than " + std::to_string(max_prefix_tokens) + " tokens before a text");
    }
    prefix.insert(prefix.begin(), ids.begin(), ids.end());
  }
  return prefix;
}

void read_model_settings(const Json& model, TokenizerDescription& description) {
  if (model["type"].string_or("BPE") != "BPE") refuse(model["type"]);
  if (!model["vocab"].is_object()) model["vocab"].fail("must be an object that gives each token's id");
  if (!model["merges"].is_array()) model["merges"].fail("must be an array");
  if (!model["dropout"].is_null() && !model["dropout"].is_zero()) refuse(model["dropout"]);
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"})
    if (!model[affix].string_or("").empty()) refuse(model[affix]);

  description.whole_words_first = model["ignore_merges"].boolean_or(false);
  description.byte_fallback = model["byte_fallback"].boolean_or(false);
  description.fuse_unknown = model["fuse_unk"].boolean_or(false);
  if (!model["unk_token"].is_null()) description.unknown_token = model["unk_token"].string();
}

/// Fills the vocabulary and the merges while the JSON is parsed. An error is held back until `check`, so that
/// another kind of model is refused by its name, and not for the shape of its vocabulary.
class TableReader {
public:
  explicit TableReader(TokenizerDescription& description)
      : tokens_(description.tokens), merges_(description.merges) {}

  void add_token(const JsonLeaf& leaf) {
    if (!token_fault_.empty()) return;
    if (leaf.depth != 1 || !leaf.natural || *leaf.natural >= max_vocabulary_size)
      token_fault_ = "must give '" + std::string(leaf.key) + "' an id from 0 to " +
                     std::to_string(max_vocabulary_size - 1);
    else if (*leaf.natural < tokens_.size() && !tokens_[*leaf.natural].empty())
      token_fault_ = "gives the id " + std::to_string(*leaf.natural) + " twice";
    else
      tokens_.set(*leaf.natural, leaf.key);
  }

  void add_merge(const JsonLeaf& leaf) {
    if (bad_merge_) return;
    const std::string_view text = leaf.string.value_or("");
    if (leaf.string && leaf.depth == 2 && leaf.index == merges_.size() % 2) {
      merges_.push_back(text);
    } else if (leaf.depth == 1 && merges_.size() % 2 == 0 && std::ranges::count(text, ' ') == 1) {
      merges_.push_back(text.substr(0, text.find(' ')));
      merges_.push_back(text.substr(text.find(' ') + 1));
    } else {
      bad_merge_ = true;
    }
  }

  void check(const Json& model) const {
    if (!token_fault_.empty()) model["vocab"].fail(token_fault_);
    if (tokens_.size() == 0) model["vocab"].fail("is empty");
    if (bad_merge_ || merges_.size() % 2 != 0)
      model["merges"].fail(R"(must hold only "a b" or ["a", "b"], but does not after )" +
                           std::to_string(merges_.size() / 2) + " merges");
  }

private:
  StringTable& tokens_;
  StringTable& merges_;
  std::string token_fault_;
  bool bad_merge_ = false;
};

} // namespace

AddedToken read_added_token(const Json& token) {
  require_off(token["single_word"]);
  const bool control = token["special"].boolean_or(false);
  return {.content = token["content"].string(),
          .control = control,
          .normalized = token["normalized"].boolean_or(!control),
          .strips_left = token["lstrip"].boolean_or(false),
          .strips_right = token["rstrip"].boolean_or(false)};
}

TokenizerDescription read_tokenizer_json(std::string_view contents, std::string_view name) {
  TokenizerDescription description{.name = std::string(name)};
  TableReader tables(description);
  const Json root = Json::parse(contents, name,
                                {{"model.vocab", [&](const JsonLeaf& leaf) { tables.add_token(leaf); }},
                                 {"model.merges", [&](const JsonLeaf& leaf) { tables.add_merge(leaf); }}});
  read_model_settings(root["model"], description);
  tables.check(root["model"]);

  for (const Json& token : root["added_tokens"].elements())
    description.added_tokens.emplace_back(read_added_token(token)).id = token_id(token["id"]);
  for (const Json& step : steps_of(root["normalizer"], "normalizers"))
    description.normalizers.push_back(read_normalizer(step));
  for (const Json& step : steps_of(root["pre_tokenizer"], "pretokenizers"))
    if (!is_idle_split(step, description)) read_pretokenizer(step, description.pretokenizers);
  description.prompt_prefix = read_prompt_prefix(root["post_processor"]);
  description.decoding = read_decoder(root["decoder"]);
  return description;
}

} // namespace fh::language
