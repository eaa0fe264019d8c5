#include "runtime/text/gguf_splitting.h"
#include "runtime/text/regex.h"
#include "runtime/text/stream_decoder.h"
#include "runtime/text/tokenizer_json.h"
#include "runtime/text/unicode.h"
#include "tests/runtime/text/support.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

#include <set>

using namespace fh::test;
using namespace fh::language;

namespace {

Tokenizer load(std::string_view contents) {
  return Tokenizer(read_tokenizer_json(contents, "tokenizer.json"));
}
Tokenizer tiny(std::string_view patch = "{}") { return load(tiny_tokenizer_json(patch)); }
Tokenizer splitting_at(const std::string& pattern) {
  return tiny(R"({"pre_tokenizer": {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": ")" +
              replace_all(pattern, R"(\)", R"(\\)") + "\"}}}");
}
Ids encode(const Tokenizer& tokenizer, std::string_view text) {
  return tokenizer.encode(text, ControlTokens::as_tokens);
}

} // namespace

TEST_CASE("invented tokenizers of each family agree with tokenizers and transformers") {
  const auto suites = split(read_file(source_file("tests/runtime/text/tokenizers.jsonl")), "\n");
  REQUIRE(!suites.empty());
  for (const std::string& suite : suites) replay_suite_with_files(suite);
}

TEST_CASE("merges go by rank, then from the left, in either spelling") {
  const auto patch =
      GENERATE("{}", R"({"model": {"merges": [["b", "c"], ["a", "b"], ["Ġ", "a"], ["a", "a"]]}})");
  CHECK(encode(tiny(patch), "abc") == Ids{0, 5});
  CHECK(encode(tiny(patch), "aaa a ab") == Ids{7, 0, 6, 3, 4});
}

TEST_CASE("ignore_merges looks a whole word up first") {
  CHECK(encode(tiny(R"({"model": {"vocab": {"abc": 14}}})"), "abc") == Ids{0, 5});
  CHECK(encode(tiny(R"({"model": {"vocab": {"abc": 14}, "ignore_merges": true}})"), "abc") == Ids{14});
}

TEST_CASE("a byte that the vocabulary lacks is dropped before merging") {
  CHECK(encode(tiny(), "axb") == Ids{4});
}

// At this length a quadratic algorithm would not end before the test's time limit.
TEST_CASE("long runs take neither deep recursion nor quadratic time") {
  constexpr std::size_t length = 1'000'000;
  const Tokenizer tokenizer = tiny();
  CHECK((encode(tokenizer, repeated("a", length)) == Ids(length / 2, 7)));
  CHECK((encode(tokenizer, repeated(" ", length)) == Ids(length, 3)));
  CHECK((encode(tokenizer, repeated(" a", length)) == Ids(length, 6)));
  CHECK((encode(tokenizer, repeated("<<s>", length)) == Ids(length, 11)));
  CHECK((to_nfc("1" + repeated("\u0301\u0323", length)) ==
         "1" + repeated("\u0323", length) + repeated("\u0301", length)));
}

TEST_CASE("NFC composes, reorders and loses nothing") {
  CHECK(to_nfc("cafe\u0301 \u212B") == "caf\u00E9 \u00C5");
  CHECK(to_nfc("d\u0307\u0323") == "\u1E0D\u0307");
  CHECK(to_nfc("\u1100\u1161\u11A8 \uAC00\u11A7") == "\uAC01 \uAC00\u11A7");
}

TEST_CASE("a pattern that backtracks without end is stopped") {
  const Tokenizer tokenizer = splitting_at("(a|aa)+$");
  CHECK_THROWS_WITH(encode(tokenizer, repeated("a", 100) + "b"),
                    contains("'(a|aa)+$' gave up") && contains("limit of 1001616 steps"));
}

TEST_CASE("the steps of a split pattern are limited for the whole text") {
  const auto [pattern, unit, count] = GENERATE(table<std::string, std::string, std::size_t>({
      // These scan the rest of the text from each place, in one search or in many, and never backtrack.
      {"(?=a*+[bc])", "a", 40'000},
      {"(*NO_JIT)(?=a*+[bc])", "a", 40'000},
      {"a(?=a*+[bc])|a", "a", 40'000},
      // Each run is within the limit of one match, and added tokens do not renew the budget.
      {"(a|aa)+$", repeated("a", 20) + "b<s>", 10'000},
  }));
  CAPTURE(pattern);
  const Tokenizer tokenizer = splitting_at(pattern);
  CHECK_THROWS_WITH(encode(tokenizer, repeated(unit, count)),
                    contains("the limit is 200000000 steps, and 1000 more for each byte"));
  CHECK(encode(tokenizer, "b") == Ids{1});
}

TEST_CASE("the patterns of real tokenizers stay far within the limit, and cut alike when they are counted") {
  const auto words_of = [](const Regex& regex, const std::string& text, SplitBudget& budget) {
    std::vector<std::size_t> lengths;
    regex.split(text, budget, [&](std::string_view word) { lengths.push_back(word.size()); });
    return lengths;
  };
  std::set<std::string> patterns = {pretokenize::bert_pattern, pretokenize::unspaced_pattern};
  for (const GgufSplitting& splitting : gguf_splittings())
    for (const std::string_view pattern : splitting.patterns) patterns.emplace(pattern);
  const std::vector<std::string> units = {" ", "\n", "a", "A", "1", "'", "\u0301", "歪"};
  for (const std::string& pattern : patterns) {
    // With a comment before it, the pattern is no longer a built-in one.
    const Regex built_in(pattern), counted("(?#)" + pattern);
    for (const std::string& first : units)
      for (const std::string& second : units) {
        CAPTURE(pattern, first, second);
        const std::string text = repeated(first, 500) + repeated(second + first, 100);
        SplitBudget unused, budget{0};
        REQUIRE(words_of(counted, text, budget) == words_of(built_in, text, unused));
        REQUIRE(budget.steps_left >= (SplitBudget::steps_per_byte - 100) * std::ssize(text));
      }
  }
}

TEST_CASE("a published pattern that takes quadratic time on a run is not stopped") {
  CHECK(encode(splitting_at(R"(\s+$)"), repeated(" ", 10'000) + "ab") == Ids{4});
}

TEST_CASE("text that is not UTF-8 is refused with its offset") {
  const std::string bad =
      GENERATE("\xE9 ", "\x80", "\xC0\x80", "\xE0\x80\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE6\xAD");
  CHECK_THROWS_WITH(encode(tiny(), "abc" + bad), contains("not valid UTF-8 at byte 3"));
}

TEST_CASE("a control token that touches plain text is not one") {
  MarkedText text = MarkedText::markup("<s>a<");
  text += MarkedText::plain("s>b</s");
  text += MarkedText::markup("></s>");
  CHECK(tiny().encode(text) == Ids{11, 0, 1, 12});
}

TEST_CASE("the stream decoder gives whole characters") {
  StreamDecoder decoder(tiny(), {});
  CHECK(decoder.push(8).empty());
  CHECK(decoder.push(9).empty());
  SECTION("completed") {
    CHECK(decoder.push(10) == "歪");
    CHECK(decoder.finish().empty());
  }
  SECTION("broken off") { CHECK(decoder.push(4) == "\uFFFDab"); }
  SECTION("cut short") { CHECK(decoder.finish() == "\uFFFD"); }
}

TEST_CASE("the stream decoder hides control tokens and ids with no token") {
  CHECK(StreamDecoder(tiny(), {}).push(11).empty());
  CHECK(StreamDecoder(tiny(), {.shows_control_tokens = true}).push(11) == "<s>");
  CHECK(StreamDecoder(tiny(), {}).push(500).empty());
  CHECK_THROWS_WITH(StreamDecoder(tiny(), {}).push(-1), contains("-1 is negative"));
}

// The tokenizers library differs here: it reads the token in the byte alphabet, and gives U+FFFD for each é.
TEST_CASE("an added token decodes to its own text") {
  CHECK(tiny(R"({"added_tokens": [{"id": 11, "content": "été"}]})").decode(Ids{11}) == "été");
}

TEST_CASE("a continuation keeps the first space that a new text drops") {
  const Tokenizer tokenizer = tiny(R"({"decoder": {"type": "Metaspace", "replacement": "Ġ"}})");
  CHECK(tokenizer.decode(Ids{6, 6}) == "a a");
  CHECK(StreamDecoder(tokenizer, {.continues_text = true}).push(6) == " a");
}

TEST_CASE("unsupported and malformed settings are refused by name") {
  const auto [patch, message] = GENERATE(table<std::string, std::string>({
      {R"({"model": {"type": "WordLevel"}})", "model.type is 'WordLevel'"},
      {R"({"model": {"type": "Unigram", "vocab": [["a", -1.5]], "unk_id": 1}})", "model.unk_id is not in"},
      {R"({"model": {"type": "Unigram", "vocab": [["a"], ["b", -1]], "unk_id": 0}})",
       "model.vocab must hold only"},
      {R"({"model": {"type": "WordPiece", "unk_token": "a", "max_input_chars_per_word": 9999}})",
       "model.max_input_chars_per_word must be"},
      {R"({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/wAAAAAA"}})",
       "normalizer.precompiled_charsmap is cut short"},
      {R"({"model": {"dropout": 0.1}})", "model.dropout is not supported"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "model.end_of_word_suffix is '</w>'"},
      {R"({"model": {"unk_token": "<unk>"}})", "the unknown token '<unk>' is not in"},
      {R"({"model": {"ignore_merges": "yes"}})", R"(model.ignore_merges must be true or false, not "yes")"},
      {R"({"model": null})", "model.vocab must be an object"},
      {R"({"model": {"vocab": {"z": -1}}})", "model.vocab must give 'z' an id from 0"},
      {R"({"model": {"vocab": {"z": 4000000000}}})", "model.vocab must give 'z' an id from 0"},
      {R"({"model": {"vocab": {"z": 1}}})", "model.vocab gives the id 1 twice"},
      {R"({"model": {"merges": ["a b", "ab"]}})", "model.merges must hold only"},
      {R"({"model": {"merges": [["a"], ["b"]]}})", "model.merges must hold only"},
      {R"({"model": {"merges": [["a", "b", "c"], ["a"]]}})", "model.merges must hold only"},
      {R"({"model": {"merges": ["c a"]}})", "the merge of 'c' and 'a' needs the token 'ca'"},
      {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}]}})",
       "normalizer.normalizers[0].type is 'NFKC'"},
      {R"({"pre_tokenizer": {"type": "Whitespace"}})", "pre_tokenizer.type is 'Whitespace'"},
      {R"({"pre_tokenizer": {"type": "Split", "behavior": "Removed"}})",
       "pre_tokenizer.behavior is 'Removed'"},
      {R"({"pre_tokenizer": {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "[a"}}})",
       "the split pattern '[a' is not valid"},
      {R"({"post_processor": {"type": "BertProcessing"}})", "post_processor.cls must be a token and its id"},
      {R"({"decoder": {"type": "CTC"}})", "decoder.type is 'CTC'"},
      {R"({"added_tokens": [{"id": 11, "content": "x", "single_word": true}]})",
       "added_tokens[0].single_word is not supported"},
      {R"({"added_tokens": [{"content": "x"}]})", "added_tokens[0].id is missing"},
  }));
  CHECK_THROWS_WITH(tiny(patch), contains("tokenizer.json: " + message));
}

TEST_CASE("a file that is not JSON is refused, and one with a byte order mark is read") {
  const std::string good = tiny_tokenizer_json();
  CHECK(load("\xEF\xBB\xBF" + good + "\r\n").size() == 14);
  for (std::size_t length = 0; length < good.size(); ++length)
    REQUIRE_THROWS_WITH(load(good.substr(0, length)), contains("tokenizer.json:1:"));
  CHECK_THROWS_WITH(load("[]"), contains("must be an object"));
  CHECK_THROWS_WITH(load(repeated("[", 100'000)), contains("nested deeper than"));
}

TEST_CASE("a small tokenizer cannot fill the memory") {
  const auto sequence = [](const std::string& stage, const std::string& list, const std::string& step) {
    return tiny("{\"" + stage + R"(": {"type": "Sequence", ")" + list + "\": [" + repeated(step + ",", 15) +
                step + "]}}");
  };
  CHECK_THROWS_WITH(sequence("normalizer", "normalizers",
                             R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aaaa"})"),
                    contains("more than 256 times as long"));
  CHECK_THROWS_WITH(
      sequence("pre_tokenizer", "pretokenizers", R"({"type": "Metaspace", "replacement": "a  "})"),
      contains("more than 256 times as long"));
  CHECK_THROWS_WITH(sequence("post_processor", "processors",
                             R"({"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "s"}},
                                 {"Sequence": {"id": "A"}}], "special_tokens": {"s": {"ids": [1, 1, 1, 1, 1]}}})"),
                    contains("more than 64 tokens around a text"));

  const std::string greedy = "(*NO_JIT)(?:" + repeated("(a?)", 500) + "b)*c";
  CHECK_THROWS_WITH(encode(splitting_at(greedy), repeated("b", 100) + "c"), contains("limit of 64 MiB"));
}

TEST_CASE("the members of a long key do not each copy it") {
  const std::string unused = "{\"" + repeated("k", 2'000'000) + "\": [" + repeated("[],", 50'000) + "[]],";
  const std::clock_t start = std::clock();
  CHECK(load(unused + tiny_tokenizer_json().substr(1)).size() == 14);
  CHECK(std::clock() - start < 2 * CLOCKS_PER_SEC);
}
