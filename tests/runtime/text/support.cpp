#include "tests/runtime/text/support.h"

#include "runtime/checkpoints/checkpoint.h"
#include "runtime/text/jinja/json_value.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

#include <nlohmann/json.hpp>

namespace fh::test {
namespace {

using nlohmann::json;
using namespace fh::language;

std::time_t day_of_the_recordings() {
  std::tm day{.tm_hour = 12, .tm_mday = 9, .tm_mon = 2, .tm_year = 2025 - 1900, .tm_isdst = -1};
  return std::mktime(&day);
}

std::vector<Message> messages_of(const json& recorded) {
  std::vector<Message> messages;
  for (const json& message : recorded.at("messages"))
    messages.emplace_back(jinja::value_from_json(message.dump(), "a message"));
  return messages;
}

jinja::Value field(const jinja::Value& object, std::string_view name, const jinja::Value& otherwise = {}) {
  const jinja::Value* found = object.dictionary().find(MarkedText::plain(name));
  return found != nullptr ? *found : otherwise;
}

MarkedText render_recorded(const ChatTemplate& chat_template, const jinja::Value& chat) {
  const jinja::Value listed = field(chat, "messages"),
                     variables = field(chat, "variables", jinja::Dictionary());
  const jinja::List& objects = listed.get<jinja::Sequence>()->elements;
  ChatOptions options{field(chat, "add_generation_prompt", true).truthy(), day_of_the_recordings(),
                      field(chat, "tools")};
  for (const auto& [name, value] : variables.dictionary().entries())
    options.variables[name.text().str()] = value;
  return chat_template.render(std::vector<Message>(objects.begin(), objects.end()), options);
}

ChatTemplate recorded_template(const jinja::Value& recorded) {
  return {
      field(recorded, "template").text().str(), "template", {{"bos_token", "<s>"}, {"eos_token", "</s>"}}};
}

/// `expected` is none where transformers refuses the chat.
MarkedText check_rendering(const ChatTemplate& chat_template, const jinja::Value& chat,
                           const jinja::Value& expected) {
  MarkedText text;
  if (expected.is<jinja::None>()) {
    CHECK_THROWS_AS(render_recorded(chat_template, chat), Error);
    return text;
  }
  CHECK_NOTHROW(text = render_recorded(chat_template, chat));
  CHECK(text.str() == expected.text().str());
  return text;
}

bool has_right_marks(const MarkedText& text) {
  const std::string_view bytes = text.str();
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    const std::string_view rest = bytes.substr(at);
    if (rest.starts_with("¤") && !text.touches_plain(at, at + 1)) return false;
    const bool is_users = rest.starts_with("<|¤") || rest.starts_with("<|\\u00a4");
    if (rest.starts_with("<|") && text.touches_plain(at, at + 2) != is_users) return false;
  }
  return true;
}

void replay_text(const Tokenizer& tokenizer, const json& recorded) {
  const std::string text = recorded.at("text");
  const Ids ids = recorded.at("ids");
  INFO(recorded.at("text").dump(-1, ' ', true).substr(0, 200));
  CHECK(tokenizer.encode(text, ControlTokens::as_tokens) == ids);
  CHECK(tokenizer.encode(text, ControlTokens::as_text) == recorded.value("plain_ids", ids));
  CHECK(tokenizer.decode(ids) == recorded.value("decoded", text));
}

} // namespace

Ids to_ids(std::span<const TokenId> ids) { return {ids.begin(), ids.end()}; }

std::vector<std::string> split(std::string_view text, std::string_view separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    parts.emplace_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(text.size(), parts.back().size() + separator.size()));
  }
  return parts;
}

std::string tiny_tokenizer_json(std::string_view patch) {
  json tokenizer = json::parse(R"({
    "added_tokens": [{"id": 11, "content": "<s>", "special": true},
                     {"id": 12, "content": "</s>", "special": true},
                     {"id": 13, "content": "<|user|>", "special": true}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE",
              "vocab": {"a": 0, "b": 1, "c": 2, "Ġ": 3, "ab": 4, "bc": 5, "Ġa": 6, "aa": 7,
                        "æ": 8, "Ń": 9, "ª": 10},
              "merges": ["b c", "a b", "Ġ a", "a a"]}})");
  tokenizer.merge_patch(json::parse(patch));
  return tokenizer.dump();
}

Codec codec_of(const std::map<std::string, std::string>& files) {
  const auto look_up = [&](std::string_view name) -> std::optional<std::string_view> {
    const auto file = files.find(std::string(name));
    if (file == files.end()) return std::nullopt;
    return file->second;
  };
  return Codec::from_files(look_up, "model");
}

Codec codec_in(const std::filesystem::path& folder) {
  std::map<std::string, std::string> files;
  for (const std::string_view name : fh::io::checkpoint_text_files)
    if (exists(folder / name)) files.emplace(name, read_file(folder / name));
  return codec_of(files);
}

void replay_suite(const Codec& codec, std::string_view suite_json) {
  const json suite = json::parse(suite_json);
  INFO(suite.value("name", ""));
  CHECK(codec.encode_prompt("", ControlTokens::as_text) == suite.at("prompt_prefix").get<Ids>());
  replay_texts(codec.tokenizer(), suite_json);

  REQUIRE(suite.at("chats").empty() != codec.has_chat_template());
  for (const json& recorded : suite.at("chats")) {
    INFO(recorded.at("messages").dump());
    const ChatOptions options{recorded.at("add_generation_prompt").get<bool>(), day_of_the_recordings()};
    CHECK(codec.encode_conversation(messages_of(recorded), options) == recorded.at("ids").get<Ids>());
  }
}

void replay_texts(const Tokenizer& tokenizer, std::string_view suite_json) {
  const json suite = json::parse(suite_json);
  REQUIRE(!suite.at("texts").empty());
  for (const json& recorded : suite.at("texts")) replay_text(tokenizer, recorded);
}

void replay_suite_with_files(std::string_view suite_json) {
  const json suite = json::parse(suite_json);
  std::map<std::string, std::string> files;
  for (const char* name : {"tokenizer.json", "tokenizer_config.json"}) files[name] = suite.at(name).dump();
  replay_suite(codec_of(files), suite_json);
}

void replay_template(std::string_view case_json) {
  const jinja::Value recorded = jinja::value_from_json(case_json, "the case");
  INFO(field(recorded, "template").text().str());
  check_rendering(recorded_template(recorded), recorded, field(recorded, "rendered"));
}

void replay_templates(std::string_view suite_json) {
  const jinja::Value suite = jinja::value_from_json(suite_json, "the suite");
  const jinja::Value templates = field(suite, "templates"), chats = field(suite, "chats");
  REQUIRE(templates.truthy());
  for (const auto& [name, recorded] : templates.dictionary().entries()) {
    const ChatTemplate chat_template = recorded_template(recorded);
    for (const auto& [title, chat] : chats.dictionary().entries()) {
      INFO(name.text().str() << ": " << title.text().str());
      const jinja::Value expected = field(field(recorded, "rendered"), title.text().str());
      CHECK(has_right_marks(check_rendering(chat_template, chat, expected)));
    }
  }
}

} // namespace fh::test
