// A reply is split in the same way however its text is cut into tokens.
#include "runtime/text/stop_strings.h"
#include "runtime/text/tools/reply_reader.h"
#include "tests/support/catch.h"

namespace fh::test {
namespace {

using language::ReplyReader;

struct ReplyCase {
  std::string_view markers; ///< The template spells these.
  std::string_view text;
  ReplyReader::Parts wanted;
};

ReplyReader::Parts read_in_pieces(const ReplyCase& one, std::size_t piece_size) {
  const language::ReplyPlan plan{.form = language::ReplyForm::of_template(one.markers),
                                 .tools = {{.name = "f", .string_parameters = {"s"}}, {.name = "g"}}};
  ReplyReader reader(plan);
  ReplyReader::Parts all;
  const auto add = [&](const ReplyReader::Parts& more) {
    all.reasoning += more.reasoning;
    all.content += more.content;
    all.calls.insert(all.calls.end(), more.calls.begin(), more.calls.end());
  };
  for (std::size_t at = 0; at < one.text.size(); at += piece_size)
    add(reader.push(one.text.substr(at, piece_size)));
  add(reader.finish());
  return all;
}

TEST_CASE("reasoning, content and calls are told apart in each form") {
  const std::string_view gemma = "<|channel> <|tool_call>", llama = "<|start_header_id|> tools";
  const ReplyCase one = GENERATE_COPY(values<ReplyCase>({
      {"", " a <think>b</think> <tool \n", {"", " a <think>b</think> <tool \n"}},
      {"", "<think>\na < b\n\nc\n</think>\n\nd", {"a < b\n\nc", "d"}},
      {"", "<think>cut off </thi", {"cut off </thi", ""}},
      {"",
       R"(Hi <tool_call>{"arguments": {"s": "</tool_call>\"", "n": 123456789012345678901}, "name": "f"}</tool_call>)",
       {"", "Hi", {{"f", R"({"s": "</tool_call>\"", "n": 123456789012345678901})"}}}},
      {"", R"(<tool_call>{"name": "g", "arguments": "{\"a\": 1}"})", {"", "", {{"g", R"({"a": 1})"}}}},
      {"", R"(<tool_call>{"name": "h"}</tool_call>)", {"", R"(<tool_call>{"name": "h"}</tool_call>)"}},
      {"", R"(<tool_call>{"name": "f", "argu)", {"", R"(<tool_call>{"name": "f", "argu)"}},
      {"",
       "<tool_call>\n<function=f>\n<parameter=s>\n1\n\n</parameter>\n<parameter=b>\nTrue\n</parameter>\n"
       "<parameter=l>\n[1, 2]\n</parameter>\n</function>\n</tool_call>",
       {"", "", {{"f", R"({"s": "1\n", "b": true, "l": [1, 2]})"}}}},
      {"<|tool_call|>",
       R"(<|tool_call|>[{"name": "f", "arguments": {"a": [1, {}]}}, {"name": "g"}])",
       {"", "", {{"f", R"({"a": [1, {}]})"}, {"g", "{}"}}}},
      {"<response>", "<think>a</think><response>b</response>", {"a", "b"}},
      {llama, R"({"name": "f", "parameters": {"a": 1}})", {"", "", {{"f", R"({"a": 1})"}}}},
      {llama, R"({"answer": 42})", {"", R"({"answer": 42})"}},
      {gemma,
       R"(<|channel>thought a<channel|><|tool_call>call:f{s:<|"|>x:{"y<|"|>,l:[1,{k:null}]}<tool_call|>)",
       {"a", "", {{"f", R"({"s":"x:{\"y","l":[1,{"k":null}]})"}}}},
  }));
  for (const std::size_t piece_size : {1, 2, 3, 7, 1000}) {
    CAPTURE(one.text, piece_size);
    const ReplyReader::Parts parts = read_in_pieces(one, piece_size);
    CHECK(parts.reasoning == one.wanted.reasoning);
    CHECK(parts.content == one.wanted.content);
    CHECK(parts.calls == one.wanted.calls);
  }
}

TEST_CASE("a call with text after a zero byte is no call") {
  const std::vector<language::Tool> tools = {{.name = "f"}};
  CHECK(language::read_calls(std::string(R"({"name": "f"})") + '\0' + R"("a" "b")", {}, tools).empty());
  CHECK(language::read_calls(R"({"name": "f", "arguments": "{}\u0000a"})", {}, tools).empty());
}

TEST_CASE("the schemas of all tools share a limit") {
  // Each takes 15 million steps, which is just within the limit of one schema.
  const std::vector<language::Tool> tools(
      5, {.name = "f", .parameters = R"({"properties": {"a": {"minLength": 5000000}}})", .is_strict = true});
  CHECK_NOTHROW(language::call_grammar({}, std::span(tools).first(1), true));
  CHECK_THROWS_WITH(language::call_grammar({}, tools, true),
                    contains("compiling their schemas takes over 67108864 steps"));
}

TEST_CASE("text that may begin a stop string is held back") {
  language::StopStrings stops({"END", "aab"});
  CHECK(stops.push("the E") == "the ");
  CHECK(stops.push("Naa") == "EN");
  CHECK(stops.push("a") == "a");
  CHECK_FALSE(stops.has_matched());
  CHECK(stops.push("b END").empty());
  CHECK(stops.has_matched());
  CHECK(stops.finish().empty());
}

} // namespace
} // namespace fh::test
