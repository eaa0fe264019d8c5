#include "runtime/checkpoints/gguf.h"
#include "runtime/quantize/checkpoint_text.h"
#include "runtime/text/gguf_vocabulary.h"
#include "tests/runtime/text/support.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

#include <nlohmann/json.hpp>

using namespace fh::test;
using namespace fh::language;

namespace {

Codec with_files(std::map<std::string, std::string> files) {
  files["tokenizer.json"] = tiny_tokenizer_json();
  return codec_of(files);
}

Codec with_config(const std::string& config) { return with_files({{"tokenizer_config.json", config}}); }

} // namespace

TEST_CASE("the files beside tokenizer.json give the ids that transformers does") {
  // tests/peers/conventions_record.py writes the cases.
  const auto lines = split(read_file(source_file("tests/runtime/text/side_files.jsonl")), "\n");
  REQUIRE(!lines.empty());
  for (const std::string& line : lines) {
    const auto recorded = nlohmann::json::parse(line);
    INFO(recorded.at("name"));
    std::map<std::string, std::string> files;
    for (const auto& file : recorded.at("files").items()) files[file.key()] = file.value().dump();
    const Codec codec = codec_of(files);
    for (const auto& prompt : recorded.at("prompts").items())
      CHECK(codec.encode_prompt(prompt.key(), ControlTokens::as_tokens) == prompt.value().get<Ids>());
    CHECK(codec.encode_conversation(std::vector<Message>{{"user", "a b"}}) == recorded.at("chat").get<Ids>());
  }
}

TEST_CASE("a GGUF file keeps what llama.cpp has no key for: where spaces are added and stripped") {
  nlohmann::json tokenizer = nlohmann::json::parse(R"({
    "model": {"type": "BPE", "byte_fallback": true, "merges": ["▁ a"],
              "vocab": {"<s>": 0, "<l>": 1, "<r>": 2, "▁": 3, "a": 4, "▁a": 5}},
    "added_tokens": [{"id": 0, "content": "<s>", "special": true},
                     {"id": 1, "content": "<l>", "special": true, "lstrip": true},
                     {"id": 2, "content": "<r>", "special": true, "rstrip": true}],
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false}})");
  tokenizer["decoder"] = tokenizer["pre_tokenizer"];
  const fh::io::GgufMetadata metadata =
      fh::quantize::gguf_vocabulary_of({{"tokenizer.json", tokenizer.dump()}}, 6, "folder");
  const Codec codec = read_gguf_vocabulary(fh::io::gguf_vocabulary(metadata), "m.gguf");
  CHECK(codec.encode_prompt("a<s>a <l>a<r> a", ControlTokens::as_tokens) == Ids{5, 0, 4, 1, 4, 2, 4});
}

TEST_CASE("a special token from a side file ends a reply, and a message cannot spell it") {
  const Codec codec =
      with_files({{"special_tokens_map.json", R"({"eos_token": "cab"})"},
                  {"added_tokens.json", R"({"cab": 14})"},
                  {"chat_template.json", R"({"chat_template": "{{ messages[0].content }}cab"})"}});
  CHECK(to_ids(codec.end_tokens()) == Ids{14});
  CHECK(codec.encode_conversation(std::vector<Message>{{"user", "cab"}}) == Ids{2, 4, 14});
}

TEST_CASE("settings of a tokenizer that are not followed are refused by name") {
  CHECK_THROWS_WITH(with_config(R"({"split_special_tokens": true})"),
                    contains("split_special_tokens is not"));
  CHECK_THROWS_WITH(with_config(R"({"added_tokens_decoder": {"x": {"content": "a"}}})"),
                    contains("added_tokens_decoder.x is not under a token's id"));
  CHECK_THROWS_WITH(with_config(R"({"added_tokens_decoder": {"14": {"content": "d", "single_word": true}}})"),
                    contains("added_tokens_decoder.14.single_word"));
}
