#include "runtime/settings/settings.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

namespace fh::io {
namespace {

using test::contains;

Settings from_json(std::string_view text) { return parse_json_settings(text, "c.json"); }
Settings from_toml(std::string_view text) { return parse_toml_settings(text, "c.toml"); }

TEST_CASE("JSON and TOML flatten alike") {
  const Settings expected{{"act", "silu"},           {"eos.0", "2"},           {"eos.1", "-7"},
                          {"eps", "1e-05"},          {"rope.factor", "32"},    {"tied", "true"},
                          {"rope.theta", "1000000"}, {"stages.0.on", "false"}, {"zip", "007"}};
  CHECK(from_json(R"({"act": "silu", "eos": [2, -7], "eps": 0.00001, "rope": {"factor": 32.0, "theta": 1e6},
                      "tied": true, "stages": [{"on": false}], "zip": "007", "none": null, "empty": []})") ==
        expected);
  CHECK(from_toml("act = 'silu'\neos = [2, -7]\neps = 1e-5\ntied = true\nzip = '007'\n"
                  "[rope]\nfactor = 0x20\ntheta = 1_000_000.0\n[[stages]]\non = false\n") == expected);
  CHECK(from_toml("day = 2024-02-01").at("day") == "2024-02-01");
  CHECK(from_toml("").empty());
}

TEST_CASE("numbers survive exactly") {
  const Settings settings = from_json(R"({"third": 0.041666666666666664, "tiny": -2.2250738585072014e-308,
                                          "large": 1e300, "odd": 9007199254740993, "wide": 9e18})");
  CHECK(std::stod(settings.at("third")) == 0.041666666666666664);
  CHECK(std::stod(settings.at("tiny")) == -2.2250738585072014e-308);
  CHECK(std::stod(settings.at("large")) == 1e300);
  CHECK(std::stoll(settings.at("odd")) == 9007199254740993);
  CHECK(std::stoll(settings.at("wide")) == 9'000'000'000'000'000'000);
  CHECK_THROWS_WITH(from_json(R"({"a": 1e999})"), contains("c.json: number overflow"));
}

TEST_CASE("every spelling of a non-finite number loads") {
  const Settings expected{{"a.0", "inf"}, {"a.1", "-inf"}, {"a.2", "nan"}};
  CHECK(from_json(R"({"a": [Infinity, -Infinity, NaN]})") == expected);
  CHECK(
      from_json(R"({"a": [{"__float__": "Infinity"}, {"__float__": "-Infinity"}, {"__float__": "NaN"}]})") ==
      expected);
  CHECK(from_toml("a = [inf, -inf, -nan]") == expected);
  CHECK(from_json(R"({"NaN": "\"Infinity[\\"})") == Settings{{"NaN", "\"Infinity[\\"}});
}

TEST_CASE("settings load as Windows saves them") {
  const test::TemporaryDirectory folder;
  const Settings expected{{"a", "1"}};
  CHECK(read_settings(folder.write("C.JSON", "\xEF\xBB\xBF{\r\n\"a\": 1\r\n}\r\n")) == expected);
  CHECK(read_settings(folder.write("c.toml", "\xEF\xBB\xBF# note\r\na = 1\r\n")) == expected);
  CHECK(read_settings(folder.write("wide.toml", {"\xFF\xFE\x61\0=\0\x31\0", 8})) == expected);
}

TEST_CASE("an error in settings gives the file and the position") {
  CHECK_THROWS_WITH(from_json("{\n  \"a\": 1,\n}"), contains("c.json:3:1: unexpected '}'"));
  CHECK_THROWS_WITH(from_json(R"({"a": NaN, "b": ?})"), contains("c.json:1:17: "));
  CHECK_THROWS_WITH(from_json(R"({"a": 1 NaN})"), contains("c.json:1:9: "));
  CHECK_THROWS_WITH(from_json(""), contains("c.json:1:1: unexpected end of input"));
  CHECK_THROWS_WITH(from_json({"{}\0x", 4}), contains("c.json:1:3: unexpected zero byte"));
  CHECK_THROWS_WITH(from_json("[1]"), contains("expected an object of settings"));
  CHECK_THROWS_WITH(from_json(R"({"a.b": 1, "a": {"b": 2}})"), contains("'a.b' is given twice"));
  CHECK_THROWS_WITH(from_toml("a = 1\nb = \n"), contains("c.toml:2:"));
  CHECK_THROWS_WITH(from_toml("a = 1\na = 2\n"), contains("c.toml:2:"));
  for (const char* broken : {"[=", "[[\n", "[#]", "a = [}", "a = {=", "a = 1979-05-27T"})
    CHECK_THROWS_WITH(from_toml(broken), contains("c.toml:1:"));
}

TEST_CASE("deep nesting is refused") {
  CHECK_THROWS_WITH(from_json(std::string(1'000'000, '[')), contains("c.json:1:129: nested deeper"));
  CHECK_THROWS_WITH(from_toml("a = " + std::string(1'000'000, '[')), contains("depth"));
  std::string key;
  for (int i = 0; i < 100'000; ++i) key += "a.";
  CHECK_THROWS_WITH(from_toml(key + "a = 1"), contains("over 1024 parts"));
}

TEST_CASE("the limit on a key's parts counts every dot of a key, and no other") {
  const auto repeated = [](std::string_view part, int count) {
    std::string text;
    while (count-- > 0) text += part;
    return text;
  };
  CHECK(from_toml(repeated("a.", 1023) + "a = 1.5").size() == 1);
  const std::string half = repeated("a.", 600) + "a", quoted = repeated("',='.", 1024) + "a";
  const std::vector<std::string> too_long{quoted + " = 1", "a = {" + repeated("a.", 1023) + "a = 1}",
                                          "[" + quoted + "]", half + " = [1, {b = 1, " + half + " = 1}]",
                                          R"(a = ["""x"""", '\', {)" + quoted + " = 1}]"};
  for (const std::string& text : too_long) CHECK_THROWS_WITH(from_toml(text), contains("over 1024 parts"));

  const std::string prose = repeated("Go. ", 2000);
  CHECK(from_toml("# " + prose + "=\na = ['" + prose + "']") == Settings{{"a.0", prose}});
  CHECK(from_toml("a = [" + repeated("0.5, ", 2000) + "]").size() == 2000);
}

TEST_CASE("a long key over many values is refused") {
  const std::string key(100'000, 'k');
  std::string values = "[0";
  for (int i = 0; i < 100'000; ++i) values += ",0";
  CHECK_THROWS_WITH(from_json("{\"" + key + "\":" + values + "]}"), contains("over the limit of 8 MiB"));
  CHECK_THROWS_WITH(from_toml(key + "=" + values + "]"), contains("over the limit of 8 MiB"));
}

TEST_CASE("an accented letter where TOML expects a space is an error") {
  for (const char* text : {"a = é", "é = 1", "a = 1 я", "a = 1979-05-27é"})
    CHECK_THROWS_WITH(from_toml(text), contains("c.toml:1:"));
  CHECK(from_toml("a = \"\"\"\\\n é\"\"\"") == Settings{{"a", "é"}});
}

TEST_CASE("an assignment keeps its text unless it is structured") {
  CHECK(parse_assignment("rope.theta = 1e4") == Settings{{"rope.theta", "1e4"}});
  CHECK(parse_assignment("name=a=007") == Settings{{"name", "a=007"}});
  CHECK(parse_assignment("name=") == Settings{{"name", ""}});
  CHECK(parse_assignment("name=' [x'") == Settings{{"name", " [x"}});
  CHECK(parse_assignment("q=[0.1, 0.9]") == Settings{{"q.0", "0.1"}, {"q.1", "0.9"}});
  CHECK_THROWS_WITH(parse_assignment("layers"), contains("KEY=VALUE"));
  CHECK_THROWS_WITH(parse_assignment("=3"), contains("KEY=VALUE"));
  CHECK_THROWS_WITH(parse_assignment("q=[1,"), contains("'q=[1,'"));
}

TEST_CASE("later settings merge tables and replace arrays") {
  const Settings base = from_json(R"({"eos": [1, 2, 3], "eos_x": 0, "rope": {"a": 1, "b": 2}})");
  CHECK(parse_toml_settings("eos = [9]\nrope.b = 5", "c.toml", base) ==
        Settings{{"eos.0", "9"}, {"eos_x", "0"}, {"rope.a", "1"}, {"rope.b", "5"}});
  CHECK(parse_assignment("eos=4", base) ==
        Settings{{"eos", "4"}, {"eos_x", "0"}, {"rope.a", "1"}, {"rope.b", "2"}});
  const Settings one_changed = parse_assignment("eos.1=4", base);
  CHECK(one_changed.at("eos.1") == "4");
  CHECK(one_changed.size() == base.size());
}

} // namespace
} // namespace fh::io
