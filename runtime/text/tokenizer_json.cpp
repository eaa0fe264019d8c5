#include "runtime/text/tokenizer_json.h"

#include "runtime/support/base64.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace fh::language {
namespace {

constexpr std::size_t max_steps = 16;
constexpr std::size_t max_frame_tokens = 64;
/// WordPiece's work on a word grows with the cube of its length.
constexpr std::int64_t max_word_piece_length = 256;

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

CharacterMap read_character_map(const Json& setting) {
  const std::optional<std::string> table = io::from_base64(setting.string());
  if (!table) setting.fail("is not base64");
  try {
    return CharacterMap(*table);
  } catch (const Error& error) {
    setting.fail(error.what());
  }
}

normalize::Bert read_bert_normalizer(const Json& step) {
  const Json accents = step["strip_accents"];
  return {.cleans = step["clean_text"].boolean_or(true),
          .isolates_ideographs = step["handle_chinese_chars"].boolean_or(true),
          .strips_accents = accents.is_null() ? std::nullopt : std::optional(accents.boolean_or(false)),
          .lowercases = step["lowercase"].boolean_or(true)};
}

normalize::Step read_normalizer(const Json& step) {
  const std::string type = step["type"].string();
  if (type == "NFC") return normalize::Nfc{};
  if (type == "Prepend") return normalize::Prepend{step["prepend"].string()};
  if (type == "Lowercase") return normalize::Lowercase{};
  if (type == "Strip")
    return normalize::Strip{step["strip_left"].boolean_or(true), step["strip_right"].boolean_or(true)};
  if (type == "BertNormalizer") return read_bert_normalizer(step);
  if (type == "Precompiled") return read_character_map(step["precompiled_charsmap"]);
  if (type == "Replace" && step["pattern"]["Regex"].string_or("") == " {2,}" &&
      step["content"].string() == " ")
    return normalize::JoinSpaces{};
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
  } else if (type == "BertPreTokenizer") {
    steps.emplace_back(pretokenize::Split{pretokenize::bert_pattern, true});
  } else if (type == "WhitespaceSplit") {
    steps.emplace_back(pretokenize::Split{pretokenize::unspaced_pattern, true});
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
    } else if (type == "WordPiece") {
      decoding.continuation_marker = step["prefix"].string_or("##");
      decoding.strips_first_space = true;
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

Frame read_template(const Json& step, const std::string& key) {
  Frame frame;
  for (const Json& piece : step[key].elements()) {
    const bool is_text = piece["SpecialToken"].is_null();
    const Json part = piece[is_text ? "Sequence" : "SpecialToken"];
    const TokenId segment = part["type_id"].is_null() ? 0 : token_id(part["type_id"]);
    if (is_text) {
      using enum FramePart::Kind;
      frame.push_back({part["id"].string_or("A") == "A" ? first_text : second_text, 0, segment});
      continue;
    }
    const Json listed = step["special_tokens"][part["id"].string()]["ids"];
    if (listed.is_null()) listed.fail("is missing");
    for (const Json& id : listed.elements()) frame.push_back({.id = token_id(id), .segment = segment});
    if (frame.size() > max_frame_tokens) break;
  }
  return frame;
}

/// Gives the frames for one text and for a pair.
std::pair<Frame, Frame> read_frames(const Json& step) {
  const std::string type = step["type"].string();
  if (type == "TemplateProcessing") return {read_template(step, "single"), read_template(step, "pair")};
  if (type != "BertProcessing" && type != "RobertaProcessing") refuse(step["type"]);
  const auto special = [&](const std::string& role, std::int32_t segment = 0) {
    const std::vector<Json> spelling_and_id = step[role].elements();
    if (spelling_and_id.size() != 2) step[role].fail("must be a token and its id");
    return FramePart{.id = token_id(spelling_and_id[1]), .segment = segment};
  };
  using enum FramePart::Kind;
  const Frame single = {special("cls"), {first_text}, special("sep")};
  Frame pair = single;
  if (type == "BertProcessing")
    pair.insert(pair.end(), {{second_text, 0, 1}, special("sep", 1)});
  else
    pair.insert(pair.end(), {special("sep"), {second_text}, special("sep")});
  return {single, pair};
}

void read_post_processor(const Json& stage, TokenizerDescription& description) {
  const auto is_text = [](const FramePart& part) { return part.kind != FramePart::Kind::token; };
  bool is_first = true;
  for (const Json& step : steps_of(stage, "processors")) {
    if (step["type"].string() == "ByteLevel") continue; // It changes only offsets, and no ids.
    auto [single, pair] = read_frames(step);
    // A later step frames what an earlier one has made, which leaves no way to take a pair.
    if (!std::exchange(is_first, false)) {
      if (const auto text = std::ranges::find_if(single, is_text); text != single.end())
        single.insert(single.erase(text), description.single_frame.begin(), description.single_frame.end());
      pair.clear();
    }
    if (std::max(single.size(), pair.size()) > max_frame_tokens)
      stage.fail("puts more than " + std::to_string(max_frame_tokens) + " tokens around a text");
    description.single_frame = std::move(single);
    description.pair_frame = std::move(pair);
  }
  // What comes after a text is left out of a prompt, which is there to be continued.
  for (const FramePart& part : description.single_frame) {
    if (is_text(part)) break;
    description.prompt_prefix.push_back(part.id);
  }
}

/// The oldest files do not name their model.
Subwords subwords_of(const Json& model) {
  const char* unnamed = model["vocab"].is_array() ? "Unigram" : "BPE";
  const std::string type =
      model["type"].string_or(model["max_input_chars_per_word"].is_null() ? unnamed : "WordPiece");
  if (type == "WordPiece") return Subwords::word_piece;
  if (type == "Unigram") return Subwords::unigram;
  if (type != "BPE") refuse(model["type"]);
  return Subwords::bpe;
}

void read_word_piece_settings(const Json& model, TokenizerDescription& description) {
  if (!model["vocab"].is_object()) model["vocab"].fail("must be an object that gives each token's id");
  description.unknown_token = model["unk_token"].string();
  description.continuation_marker = model["continuing_subword_prefix"].string_or("##");
  const Json length = model["max_input_chars_per_word"];
  if (length.is_null()) return;
  if (length.integer() < 1 || length.integer() > max_word_piece_length)
    length.fail("must be from 1 to " + std::to_string(max_word_piece_length));
  description.max_word_length = length.integer();
}

void read_unigram_settings(const Json& model, TokenizerDescription& description) {
  if (description.log_probabilities.size() != description.tokens.size() || !model["vocab"].is_array())
    model["vocab"].fail("must be an array of tokens, each with its log-probability");
  const TokenId unknown = token_id(model["unk_id"]);
  if (unknown >= std::ssize(description.tokens)) model["unk_id"].fail("is not in the vocabulary");
  description.unknown_token = description.tokens[unknown];
  description.byte_fallback = model["byte_fallback"].boolean_or(false);
}

void read_bpe_settings(const Json& model, TokenizerDescription& description) {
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
      : tokens_(description.tokens), merges_(description.merges),
        log_probabilities_(description.log_probabilities) {}

  void add_token(const JsonLeaf& leaf) {
    if (!token_fault_.empty()) return;
    if (leaf.depth == 2 && leaf.key.empty())
      add_to_unigram(leaf);
    else if (leaf.depth != 1 || !leaf.natural || *leaf.natural >= max_vocabulary_size)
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
  void add_to_unigram(const JsonLeaf& leaf) {
    if (log_probabilities_.size() == max_vocabulary_size)
      token_fault_ = "has more than " + std::to_string(max_vocabulary_size) + " tokens";
    else if (leaf.index == 0 && leaf.string && tokens_.size() == log_probabilities_.size())
      tokens_.push_back(*leaf.string);
    else if (leaf.index == 1 && leaf.number && tokens_.size() == log_probabilities_.size() + 1)
      log_probabilities_.push_back(*leaf.number);
    else
      token_fault_ = R"(must hold only ["a", -1.5], but does not after )" +
                     std::to_string(log_probabilities_.size()) + " tokens";
  }

  StringTable& tokens_;
  StringTable& merges_;
  std::vector<double>& log_probabilities_;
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
  description.subwords = subwords_of(root["model"]);
  if (description.subwords == Subwords::bpe) read_bpe_settings(root["model"], description);
  if (description.subwords == Subwords::word_piece) read_word_piece_settings(root["model"], description);
  tables.check(root["model"]);
  if (description.subwords == Subwords::unigram) read_unigram_settings(root["model"], description);

  for (const Json& token : root["added_tokens"].elements())
    description.added_tokens.emplace_back(read_added_token(token)).id = token_id(token["id"]);
  for (const Json& step : steps_of(root["normalizer"], "normalizers"))
    description.normalizers.push_back(read_normalizer(step));
  for (const Json& step : steps_of(root["pre_tokenizer"], "pretokenizers"))
    if (!is_idle_split(step, description)) read_pretokenizer(step, description.pretokenizers);
  read_post_processor(root["post_processor"], description);
  description.decoding = read_decoder(root["decoder"]);
  return description;
}

} // namespace fh::language
