#include "tests/runtime/text/support.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

using namespace fh::test;
using namespace fh::language;

namespace {

MarkedText render(const std::string& source, const std::string& content = "Hi") {
  return ChatTemplate(source, "chat.jinja", {}).render(std::vector<Message>{{"user", content}});
}

/// A '^' under each plain byte.
std::string marks(const MarkedText& text) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) result += text.touches_plain(i, i + 1) ? '^' : '.';
  return result;
}

} // namespace

TEST_CASE("templates render as transformers renders them") {
  const auto cases = split(read_file(source_file("tests/runtime/text/templates.jsonl")), "\n");
  REQUIRE(!cases.empty());
  for (const std::string& recorded : cases) replay_template(recorded);
}

TEST_CASE("content stays plain through every operation on strings") {
  const MarkedText text = render("{% set m = messages[0:][0] %}{% set c = (' [' + m.content ~ 1)|trim %}"
                                 "{{ m.role }}{{ c|string|default('') }}{{ m.content.strip() }}]",
                                 " ab ");
  CHECK(text.str() == "user[ ab 1ab]");
  CHECK(marks(text) == ".....^^^^.^^.");
}

TEST_CASE("what is not supported does no harm until it is reached, and is then named with its line") {
  const auto [source, feature] = GENERATE(table<std::string, std::string>({
      {"{{ messages|tojson(indent=4) }}", "the filter 'tojson'"},
      {"{{ 1 is odd }}", "the test 'odd'"},
      {"{{ 'a'.title() }}", "the method 'title'"},
      {"{{ 'a'.strip('a') }}", "'strip' with 1 argument"},
      {"{{ x|default(1, boolean=true) }}", "the keyword argument 'boolean'"},
      {"{% set n = namespace(a=1) %}", "the function 'namespace'"},
      {"{% set n.a = 1 %}", "'set' of anything but one variable"},
      {"{% set a %}b{% endset %}", "a 'set' block"},
      {"{% macro f(a) %}{% endmacro %}", "the tag 'macro'"},
      {"{% include 'other' %}", "the tag 'include'"},
      {"{% for a, b in messages %}{% endfor %}", "a loop with several variables"},
      {"{% for a in messages if a %}{% endfor %}", "'if' after a loop's sequence"},
      {"{% for a in 'abc' %}{% endfor %}", "a loop over a string"},
      {"{{ {'a': 1} }}", "a dictionary literal"},
      {"{{ [[1]] }}", "a list inside a list literal"},
      {"{{ 1.5 }}", "the number 1.5"},
      {"{{ 1 / 2 }}", "the operator '/'"},
      {"{{ 1 < 2 < 3 }}", "a chain of comparisons"},
      {"{{ 9223372036854775807 + 1 }}", "an integer past 64 bits"},
      {"{{ 'a' + x }}", "'+' between a string and the undefined 'x'"},
      {"{{ messages[::-1] }}", "a slice with a step"},
      {"{{ messages }}", "printing a list"},
  }));
  CHECK(render("{% if tools %}" + source + "{% endif %}ok").str() == "ok");
  CHECK_THROWS_WITH(render("{# one #}\n{{ 'two\nthree' }}\n" + source),
                    "chat.jinja, line 4: " + feature + " is not supported");
}

TEST_CASE("a faulty template is refused with its line") {
  const auto [source, message] = GENERATE(table<std::string, std::string>({
      {"{{ raise_exception('No ' + messages[0].role) }}", "the template refuses this conversation: No user"},
      {"{{ x.y }}", "cannot take 'y' from the undefined 'x'"},
      {"{{ 1 % 0 }}", "division by zero"},
      {"{% if x %}", "expected 'endif', not the end of the template"},
      {"{% if x %}{% endfor %}", "expected 'endif', not 'endfor'"},
      {"{% endif %}", "'endif' has nothing to close"},
      {"{{ 1 + }}", "expected an expression, not '}}'"},
      {"{{ x\n\n", "the tag is never closed"},
      {"{{ 'x }}\n\n", "the string is never closed"},
      {"{# x", "the comment is never closed"},
      {"{{ “x” }}", "unexpected character '“'"},
      {R"({{ '\ud800' }})", "an escape in the string names no character"},
  }));
  CHECK_THROWS_WITH(render("\r\n" + source), contains("chat.jinja, line 2: " + message));
}

TEST_CASE("a template cannot exhaust the stack, the memory or the clock") {
  for (const char* opener : {"(", "[", "not ", "-", "x is y [", "1 if 1 else "})
    CHECK_THROWS_WITH(render("{{ " + repeated(opener, 10'000) + " }}"), contains("nested more than 64 deep"));
  CHECK_THROWS_WITH(render(repeated("{% if 1 %}", 10'000)), contains("nested more than 64 deep"));
  CHECK_THROWS_WITH(render("{{ 1" + repeated("+1", 10'000) + " }}"), contains("more than 256 operations"));
  CHECK_THROWS_WITH(render(repeated("a", 2'000'000)), contains("larger than 1 MiB"));
  CHECK_THROWS_WITH(render("{% set s = 'ab' %}" + repeated("{% set s = s + s %}", 60)), contains("steps"));
  CHECK_THROWS_WITH(render(repeated("{% for i in [1, 2, 3] %}", 40) + repeated("{% endfor %}", 40)),
                    contains("steps"));
}

TEST_CASE("a template pays for all that it copies and compares") {
  const std::string list = "{% set l = [" + repeated("0, ", 2000) + "] %}";
  const auto many_times = [&](const std::string& body) {
    return list + "{% for i in l %}" + body + "{% endfor %}";
  };
  CHECK_THROWS_WITH(render(many_times("{{ 1 in l }}")), contains("steps"));
  CHECK_THROWS_WITH(render(many_times("{{ l == l }}")), contains("steps"));
  CHECK_THROWS_WITH(render(many_times("{{ " + repeated("n", 100'000) + " }}")), contains("steps"));
  const std::string doubled = repeated("{% set s = s + s %}", 22);
  CHECK_THROWS_WITH(render("{% set s = messages[0].content %}" + doubled, "a"), contains("steps"));
  CHECK(render("{% set s = 'a' %}" + doubled + "{{ (s + 'b') in (s + s) }}").str() == "False");
}

TEST_CASE("a conversation must have messages, in UTF-8") {
  CHECK_THROWS_WITH(ChatTemplate("a", "chat.jinja", {}).render({}), contains("at least one message"));
  CHECK_THROWS_WITH(render("a", "caf\xE9"), contains("message 1 is not valid UTF-8 at byte 3"));
}
