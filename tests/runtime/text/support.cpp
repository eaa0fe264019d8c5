#include "tests/runtime/text/support.h"

#include "runtime/checkpoints/checkpoint.h"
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
    messages.push_back({message.at("role"), message.at("content")});
  return messages;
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

std::string repeated(std::string_view unit, std::size_t count) {
  std::string text;
  for (std::size_t i = 0; i < count; ++i) text += unit;
  return text;
}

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
  const json recorded = json::parse(case_json);
  const std::string source = recorded.at("template");
  INFO(source);
  const ChatTemplate chat(source, "template", {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
  CHECK(chat.render(messages_of(recorded), {.now = day_of_the_recordings()}).str() ==
        recorded.at("rendered").get<std::string>());
}

} // namespace fh::test
