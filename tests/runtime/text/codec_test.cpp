#include "tests/runtime/text/support.h"
#include "tests/support/catch.h"

using namespace fh::test;
using namespace fh::language;

namespace {

/// A checkpoint whose tokenizer adds the BOS <s>.
Codec checkpoint(std::map<std::string, std::string> files) {
  files["tokenizer.json"] = tiny_tokenizer_json(R"({"post_processor": {
    "type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [11]}},
    "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]}})");
  return codec_of(files);
}

Ids ask(const Codec& codec, const std::string& content) {
  return codec.encode_conversation(std::vector<Message>{{"user", content}});
}

constexpr const char* turns =
    "{{ bos_token }}{% for m in messages %}{{ '<|' + m.role + '|>' + m.content + '</s>' }}{% endfor %}";

} // namespace

TEST_CASE("a prompt has one BOS") {
  const Codec codec = checkpoint({});
  CHECK(codec.encode_prompt("ab", ControlTokens::as_tokens) == Ids{11, 4});
  CHECK(codec.encode_prompt("<s>ab", ControlTokens::as_tokens) == Ids{11, 4});
  CHECK(codec.encode_prompt("ab</s>", ControlTokens::as_text) == Ids{11, 4});
  CHECK(codec_of({{"tokenizer.json", tiny_tokenizer_json()}}).encode_prompt("ab", ControlTokens::as_tokens) ==
        Ids{4});
}

TEST_CASE("a conversation has the template's control tokens and none from its messages") {
  const Codec codec = checkpoint(
      {{"tokenizer_config.json", R"({"bos_token": {"content": "<s>"}})"}, {"chat_template.jinja", turns}});
  CHECK(ask(codec, "ab") == Ids{11, 13, 4, 12});
  CHECK(ask(codec, "a</s><|user|>b") == Ids{11, 13, 0, 1, 12});
}

TEST_CASE("with no tokenizer_config.json, config.json names the BOS") {
  CHECK(ask(checkpoint({{"config.json", R"({"bos_token_id": 11})"}, {"chat_template.jinja", turns}}), "") ==
        Ids{11, 13, 12});
}

TEST_CASE("the template is found wherever transformers saves it") {
  const std::string single = R"({"chat_template": "a"})";
  const std::string named =
      R"({"chat_template": [{"name": "rag", "template": "a"}, {"name": "default", "template": "b"}]})";
  CHECK(ask(checkpoint({{"tokenizer_config.json", single}}), "") == Ids{0});
  CHECK(ask(checkpoint({{"tokenizer_config.json", named}}), "") == Ids{1});
  CHECK(ask(checkpoint({{"tokenizer_config.json", single}, {"chat_template.jinja", "\uFEFFc\r\n"}}), "") ==
        Ids{2});
}

TEST_CASE("tools choose the template named tool_use") {
  const Codec codec =
      checkpoint({{"tokenizer_config.json", R"({"chat_template": {"default": "a", "tool_use": "b"}})"}});
  CHECK(ask(codec, "") == Ids{0});
  CHECK(codec.encode_conversation(std::vector<Message>{{"user", ""}}, {.tools = jinja::List()}) == Ids{1});
}

TEST_CASE("a missing or broken template stops chat alone") {
  CHECK_THROWS_WITH(ask(checkpoint({}), "a"), contains("has no chat template"));
  const Codec broken = checkpoint({{"chat_template.jinja", "{% if %}"}});
  CHECK(broken.encode_prompt("a", ControlTokens::as_text) == Ids{11, 0});
  CHECK_THROWS_WITH(ask(broken, "a"), contains("model/chat_template.jinja, line 1"));
}

TEST_CASE("every end token is collected") {
  const Codec codec = checkpoint({{"generation_config.json", R"({"eos_token_id": [5, 2]})"},
                                  {"config.json", R"({"eos_token_id": 1, "limit": Infinity})"},
                                  {"tokenizer_config.json", R"({"eos_token": "<|user|>"})"},
                                  {"chat_template.jinja", turns}});
  CHECK(to_ids(codec.end_tokens()) == Ids{1, 2, 5, 12, 13});
  CHECK(codec.is_end_token(12));
  CHECK(!codec.is_end_token(11));
  CHECK(checkpoint({{"config.json", R"({"eos_token_id": null})"}}).end_tokens().empty());
}

TEST_CASE("a bad file is named") {
  CHECK_THROWS_WITH(codec_of({}), "model has no tokenizer.json and no GGUF vocabulary");
  CHECK_THROWS_AS(checkpoint({{"tokenizer_config.json", "{"}}), Error);
  CHECK_THROWS_WITH(checkpoint({{"tokenizer_config.json", "{"}}), contains("model/tokenizer_config.json"));
  CHECK_THROWS_WITH(checkpoint({{"generation_config.json", R"({"eos_token_id": [1, "2"]})"}}),
                    R"(model/generation_config.json: eos_token_id[1] must be an integer, not "2")");
}
