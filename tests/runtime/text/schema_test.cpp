// Replies under a JSON Schema: all that fits can be written, nothing else can, and no start is a dead end.
#include "runtime/text/schema/constraint.h"
#include "tests/runtime/text/support.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

#include <arpa/inet.h>
#include <charconv>
#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>
#include <regex>

namespace fh::test::schemas {
namespace {

using language::schema::Grammar;
using language::schema::Matcher;
using nlohmann::json;

Grammar compiled(std::string_view schema) { return language::schema::compile_schema(schema, "schema.json"); }

bool takes(const Grammar& grammar, std::string_view text) {
  Matcher matcher(grammar);
  return matcher.accept(text) && matcher.is_complete();
}

bool can_start(const Grammar& grammar, std::string_view text) { return Matcher(grammar).accept(text); }

/// Gives each way to take one text of each member, with commas between.
std::vector<std::string> lists_of(const std::vector<std::vector<std::string>>& members) {
  std::vector<std::string> lists = {""};
  for (const std::vector<std::string>& member : members)
    for (const std::string& start : std::exchange(lists, {}))
      for (const std::string& text : member) lists.push_back(start + (start.empty() ? "" : ",") += text);
  return lists;
}

/// Gives a value's texts with its keys in each order. Numbers have no exponent, and whole ones no point.
std::vector<std::string> spellings_of(const json& value) {
  if (value.is_number_float()) {
    std::array<char, 400> digits{};
    return {{digits.data(),
             std::to_chars(digits.begin(), digits.end(), value.get<double>(), std::chars_format::fixed).ptr}};
  }
  if (!value.is_structured()) return {value.dump()};
  std::vector<std::vector<std::string>> members;
  for (const auto& [key, member] : value.items())
    for (std::string& text : members.emplace_back(spellings_of(member)))
      if (value.is_object()) text.insert(0, json(key).dump() + ": ");
  std::vector<std::string> all;
  if (value.is_object()) std::ranges::sort(members);
  do {
    for (const std::string& list : lists_of(members))
      all.push_back(value.is_object() ? "{" + list + "}" : "[" + list + "]");
  } while (value.is_object() && std::ranges::next_permutation(members).found);
  return all;
}

/// Writes random bytes that the matcher takes. It fails the test at a dead end, and gives nothing if the text
/// grows long.
std::optional<std::string> random_text(const Grammar& grammar, std::mt19937& random) {
  Matcher matcher(grammar);
  std::string text;
  std::string bytes(256, 0);
  std::iota(bytes.begin(), bytes.end(), 0);
  // The bytes that end values come more often. White space comes last, since it would mostly offer a way on.
  std::erase_if(bytes, [](char byte) { return byte == ' ' || byte == '\n' || byte == '\t'; });
  bytes += repeated("\"]},0", 12) + " ";
  while (text.size() < 200) {
    if (matcher.is_complete() && random() % 4 == 0) return text;
    std::shuffle(bytes.begin(), bytes.end() - 1, random);
    const auto next = std::ranges::find_if(bytes, [&](char byte) { return Matcher(matcher).accept(byte); });
    if (next == bytes.end() && matcher.is_complete()) return text;
    if (next == bytes.end()) FAIL("a dead end after " << text);
    matcher.accept(text.append(1, *next).back());
  }
  return std::nullopt;
}

std::vector<json> random_values(const Grammar& grammar, int count) {
  std::mt19937 random(count);
  std::vector<json> values;
  for (int i = 0; i < count; ++i)
    if (const std::optional<std::string> text = random_text(grammar, random))
      values.push_back(json::parse(*text));
  return values;
}

void check_instances(const Grammar& grammar, const json& group) {
  for (const json& instance : group["tests"]) {
    // The suite takes a format for a mere note, where it is enforced here.
    if (group["schema"].contains("format") && instance["data"].is_string()) continue;
    INFO(group["schema"] << " with " << instance["data"]);
    const auto is_taken = [&](const std::string& text) { return takes(grammar, text); };
    CHECK(std::ranges::any_of(spellings_of(instance["data"]), is_taken) == instance["valid"].get<bool>());
  }
}

TEST_CASE("a schema of the JSON Schema Test Suite is refused, or takes just its valid instances") {
  const auto folder = shared_file("data/api/json-schema");
  if (!folder) return;
  int all = 0;
  int accepted = 0;
  for (const auto& file : std::filesystem::directory_iterator(*folder))
    for (const json& group : json::parse(read_file(file))) {
      ++all;
      Grammar grammar;
      try {
        grammar = compiled(group["schema"].dump());
      } catch (const language::Error& error) {
        const bool has_valid =
            std::ranges::any_of(group["tests"], [](const json& one) { return one["valid"].get<bool>(); });
        if (has_valid) CHECK_THAT(error.what(), !contains("no value fits"));
        continue;
      }
      ++accepted;
      check_instances(grammar, group);
      random_values(grammar, 3);
    }
  std::cout << accepted << " of the suite's " << all << " schemas are accepted\n";
  CHECK(accepted >= 140);
}

TEST_CASE("a schema gives properties in its order, and any others once each after them") {
  const Grammar grammar =
      compiled(R"({"type": "object", "required": ["age"], "additionalProperties": {"type": "null"},
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}, "never": false, "tag": {"const": [1]}}})");
  for (const char* text :
       {R"({"age":1})",
        "{\n  \"name\": \"\",\n  \"age\": -3, \"tag\": [ 1 ], \"ag\": null, \"ages\": null }"})
    CHECK(takes(grammar, text));
  for (const char* start :
       {"{}", R"({"t)", R"({"age":1,"name")", R"({"age":1,"never")", R"({"age":1,"\n":null,"\u000a")",
        R"({"age":1,})", R"({"age":1.)", R"({"age":1} )", R"({"age":1,"x":1)", R"({"age":1,"tag":[1,)"})
    CHECK_FALSE(can_start(grammar, start));
  CHECK(can_start(grammar, repeated(" ", 64)));
  CHECK_FALSE(can_start(grammar, repeated(" ", 65)));
}

TEST_CASE("a schema's choices stay open until a byte decides, at a cost that does not multiply") {
  const Grammar grammar = compiled(R"({"$ref": "#/$defs/tree", "$defs": {"tree": {"anyOf": [{"type": "null"},
    {"type": "array", "prefixItems": [{"$ref": "#/$defs/tree"}, {"const": 1}, {"const": "one"}], "minItems": 3, "items": false},
    {"type": "array", "prefixItems": [{"$ref": "#/$defs/tree"}, {"const": 12}], "minItems": 2, "maxItems": 2}]}}})");
  CHECK(takes(grammar, repeated("[", 200) + "null" + repeated(R"(,1,"one"],12])", 100)));
  CHECK_FALSE(can_start(grammar, "[null,1]"));
  CHECK_FALSE(can_start(grammar, "[null,12,"));
  CHECK_FALSE(can_start(grammar, repeated("[", 1025)));
}

TEST_CASE("a number can start just if one that fits starts so") {
  // The bounds and the step are in hundredths.
  const auto [least, most, step] =
      GENERATE(table<int, int, int>({{12000, 13000, 100}, {-1250, 75, 25}, {5, 1999, 7}, {-700, -700, 1}}));
  const Grammar grammar = compiled(
      json{{"exclusiveMinimum", (least - 0.5) / 100}, {"maximum", most / 100.}, {"multipleOf", step / 100.}}
          .dump());
  const auto spelt = [](int hundredths) {
    const int size = std::abs(hundredths);
    return (hundredths < 0 ? "-" : "") + std::to_string(size / 100) + "." +
           std::to_string(100 + (size % 100)).substr(1);
  };
  std::set<std::string> starts;
  for (int value = least; value <= most; ++value) {
    const std::string text = spelt(value);
    const bool is_whole = step % 100 == 0;
    for (std::size_t length = 1; value % step == 0 && length <= text.size() - (is_whole ? 3 : 0); ++length)
      starts.insert(text.substr(0, length));
  }
  std::set<std::string> found;
  for (int value = -1500; value <= 14000; ++value)
    for (std::size_t length = 1;
         length <= spelt(value).size() && can_start(grammar, spelt(value).substr(0, length)); ++length)
      found.insert(spelt(value).substr(0, length));
  CHECK(found == starts);
}

TEST_CASE("no number rounds onto an exclusive bound, and none is endless") {
  const Grammar below_five = compiled(R"({"type": "number", "exclusiveMaximum": 5})");
  CHECK(takes(below_five, "4." + repeated("9", 14)));
  CHECK(takes(below_five, "-" + repeated("9", 19)));
  for (const std::string& start : {"4." + repeated("9", 15), "-" + repeated("9", 20),
                                   "-0." + repeated("0", 15), repeated("0", 2), repeated("-", 2)})
    CHECK_FALSE(can_start(below_five, start));
  for (const char* text : {"-0", "1.", "-", "1e0"}) CHECK_FALSE(takes(below_five, text));
  CHECK(takes(compiled(R"({"minimum": 9223372036854775807, "maximum": 1e308})"), "9223372036854775807"));
}

TEST_CASE("a pattern takes the strings in which std::regex finds it, and lets no other start") {
  const std::string pattern =
      GENERATE(as<std::string>(), "a+b", "^(a|bbbb1)$", "^a{2,3}(?:b|1)*?$", "^[^a]\\d?$|a$", "(^|1)b{2}",
               "^(a*)*$", "^\\w\\W.{1,}$", "^[-a\\d]+$", "^[\\x61-\\u0062]{0,2}-?$", "^$|^(|a)b\\-");
  INFO(pattern);
  const Grammar grammar = compiled(json{{"pattern", pattern}, {"minLength", 1}, {"maxLength", 4}}.dump());
  const std::regex peer(pattern);
  std::vector<std::string> strings = {""};
  std::set<std::string> starts;
  for (std::size_t i = 0; i < strings.size(); ++i) {
    const std::string text = strings[i];
    const bool fits = !text.empty() && std::regex_search(text, peer);
    REQUIRE(takes(grammar, '"' + text + '"') == fits);
    for (std::size_t length = 0; fits && length <= text.size(); ++length)
      starts.insert(text.substr(0, length));
    for (const char c : std::string_view(text.size() < 4 ? "ab1-" : "")) strings.push_back(text + c);
  }
  for (const std::string& text : strings) REQUIRE(can_start(grammar, '"' + text) == starts.contains(text));
}

TEST_CASE("a string holds whole characters, as UTF-8 or as escapes") {
  const Grammar two = compiled(R"({"minLength": 2, "maxLength": 2})");
  for (const char* text : {"\"\xF0\x9F\x92\xA9\xC3\xA9\"", R"("\n\u00Ea")", R"("\"\\")"})
    CHECK(takes(two, text));
  for (const char* start : {"\"\n", "\"\x80", "\"\xC1", "\"\xE0\x9F", "\"\xED\xA0", "\"\xF4\x90", "\"\xF5",
                            "\"\xC3!", R"("\ud8)", R"("\u006)", R"("\u-)", R"("\x)", R"("ab\)"})
    CHECK_FALSE(can_start(two, start));
  const Grammar capital = compiled(R"({"pattern": "^\\p{Lu}\\ud83d\\udca9$"})");
  CHECK(takes(capital, "\"\xCE\xA0\xF0\x9F\x92\xA9\""));
  for (const char* start : {"\"\xCF\x80", "\"\xE6", "\"A\\"}) CHECK_FALSE(can_start(capital, start));
}

TEST_CASE("the formats take their usual forms, and only valid ones") {
  const auto [format, valid, invalid] = GENERATE(table<std::string, std::string, std::string>(
      {{"date", "2000-02-29", "1900-02-29"},
       {"date-time", "2026-12-31T23:59:59.125+01:00", "2026-11-31T23:59:59Z"},
       {"time", "08:30:06Z", "24:00:00Z"},
       {"duration", "P1Y2M3DT4H5M", "P1YT"},
       {"email", "a.b+c@example.com", "a..b@example.com"},
       {"hostname", "xn--4gbwdl.example", repeated("a", 64) + ".example"},
       {"ipv4", "192.0.2.255", "192.0.2.01"},
       {"ipv6", "2001:db8::192.0.2.1", "1::2::3"},
       {"uuid", "2eb8aa08-aa98-11ea-b4aa-73b441d16380", "2eb8aa08-aa98-11ea-b4aa-73b441d1638"}}));
  INFO(format);
  const Grammar grammar = compiled(json{{"type", "string"}, {"format", format}}.dump());
  CHECK(takes(grammar, '"' + valid + '"'));
  CHECK_FALSE(takes(grammar, '"' + invalid + '"'));
  for (const json& value : random_values(grammar, 20)) {
    const std::string text = value;
    INFO(text);
    in6_addr address{};
    if (format.starts_with("ip"))
      CHECK(inet_pton(format == "ipv4" ? AF_INET : AF_INET6, text.c_str(), &address) == 1);
    if (format.starts_with("date"))
      CHECK(
          (std::chrono::year(std::stoi(text)) / std::stoi(text.substr(5)) / std::stoi(text.substr(8))).ok());
  }
}

TEST_CASE("what a schema cannot enforce is refused by name and place") {
  const auto [schema, message] = GENERATE(table<std::string, std::string>(
      {{R"({"properties": {"a": {"oneOf": [{}]}}})",
        "schema.json: in 'properties.a', the keyword 'oneOf' is not enforced"},
       {R"({"requierd": []})", "'required'"},
       {R"({"uniqueItems": true})", "'uniqueItems' is not enforced"},
       {R"({"type": "strng"})", "there is no type 'strng'"},
       {R"({"format": "uri"})", "the format 'uri' is not enforced"},
       {R"({"items": [{}]})", "in 'items', the value must be one schema"},
       {R"({"minItems": -1})", "a whole number"},
       {R"({"multipleOf": 0})", "above 0"},
       {R"({"type": "null", "type": "null"})", "comes twice"},
       {R"x({"pattern": "(?=a)"})x", "in 'pattern', lookaround"},
       {R"({"pattern": "(a)\\1"})", "\\1 is not supported"},
       {R"({"pattern": "[a"})", "ends too early"},
       {R"({"$ref": "other.json"})", "is not a place in this schema"},
       {R"({"$ref": "#/$defs/a"})", "does not exist"},
       {R"({"anyOf": [{"$ref": "#"}, {"type": "null"}]})", "refers to itself"},
       {R"({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]})", "no value fits"},
       {R"({"type": "integer", "minimum": 1, "maximum": 6, "multipleOf": 3.5})", "no value fits"},
       {R"({"type": "string", "pattern": "^(aa)+$", "minLength": 3, "maxLength": 3})", "no value fits"},
       {R"({"pattern": "a.{30}$"})", "too complex"},
       {R"({"pattern": "((a{9999}){9999}){9999}"})", "too complex"},
       {R"({"minLength": 1e18})", "too complex"},
       {R"({"allOf": [)" + repeated(R"({"anyOf": [{}, {}]}, )", 40) + "{}]}", "too complex"},
       {repeated(" ", 2'000'000), "larger than 1 MiB"},
       {"[]", "must be an object"},
       {"{", "schema.json:1:2"}}));
  CHECK_THROWS_WITH(compiled(schema), contains(message));
}

TEST_CASE("the search for a token is limited by the alternatives that are open") {
  const language::Codec codec = codec_of({{"tokenizer.json", tiny_tokenizer_json()}});
  const language::schema::TokenTrie trie(codec);
  const auto tokens_within = [&](int alternatives) {
    json schema;
    for (int i = 0; i < alternatives; ++i)
      schema["anyOf"].push_back({{"type", "string"}, {"maxLength", 9 + i}});
    const Grammar grammar = compiled(schema.dump());
    Matcher matcher(grammar);
    REQUIRE(matcher.accept('"'));
    return trie.tokens_that_fit(matcher, 1000);
  };
  CHECK(tokens_within(10) == tokens_within(1));
  CHECK(!tokens_within(1).empty());
  CHECK_THROWS_WITH(tokens_within(500), contains("too many alternatives open at once"));
}

TEST_CASE("a constraint samples as if the tokens that do not fit were ruled out") {
  // Beside the tiny tokenizer's own tokens, 14 is a quote, and 15 is c with a quote.
  json tokenizer = json::parse(tiny_tokenizer_json());
  tokenizer["model"]["vocab"].update({{"<s>", 11}, {"</s>", 12}, {"<|user|>", 13}, {"\"", 14}, {"c\"", 15}});
  const language::Codec codec =
      codec_of({{"tokenizer.json", tokenizer.dump()}, {"generation_config.json", R"({"eos_token_id": 12})"}});
  const language::schema::LazyTokenTrie trie(codec);
  const auto shared = [](std::string_view schema) {
    return std::make_shared<language::schema::Grammar>(compiled(schema));
  };
  language::schema::Constraint constraint(shared(R"({"enum": ["abc", "aa\u6b6a", "a<s>"]})"), trie);
  const std::vector<std::pair<language::TokenId, Ids>> steps = {
      {14, {3, 14}}, {0, {0, 4, 7}}, {0, {0, 1, 5}}, {8, {8}}, {9, {9}}, {10, {10}}, {14, {14}}, {12, {12}}};

  const language::SamplingOptions options =
      GENERATE(language::SamplingOptions{.temperature = 0}, language::SamplingOptions{.top_k = 2},
               language::SamplingOptions{.top_p = 0.6});
  std::mt19937 random(steps.size());
  for (std::size_t done = 0; done < steps.size(); ++done)
    for (int round = 0; round < 20; ++round) {
      constraint.restart();
      language::Sampler greedy({.temperature = 0});
      for (std::size_t i = 0; i < done; ++i) {
        std::vector<float> forcing(17);
        forcing[steps[i].first] = 1;
        REQUIRE(constraint.sample(greedy, forcing) == steps[i].first);
      }
      std::vector<float> logits(17);
      std::vector<float> masked(17, -INFINITY);
      for (float& logit : logits) logit = static_cast<float>(random() % 1000) / 300;
      for (const language::TokenId token : steps[done].second) masked[token] = logits[token];
      language::Sampler ours({options.temperature, options.top_k, options.top_p, random()});
      language::Sampler plain = ours;
      CHECK(constraint.sample(ours, logits) == plain.sample(masked));
    }

  language::schema::Constraint object(shared(R"({"type": "object"})"), trie);
  language::Sampler sampler(options);
  const auto sample_on = [&] {
    for (int i = 0; i < 100; ++i) object.sample(sampler, std::vector<float>(17));
  };
  CHECK_THROWS_WITH(sample_on(), contains("no token of the tokenizer"));

  language::schema::Constraint deep(shared("{}"), trie);
  REQUIRE(deep.take_text(std::string(1024, '[') + std::string(64, ' ')));
  CHECK_THROWS_WITH(deep.sample(sampler, std::vector<float>(17)), contains("deeper than the limit of 1024"));
}

} // namespace
} // namespace fh::test::schemas
