#include "runtime/text/jinja/json_value.h"
#include "tests/runtime/text/support.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

using namespace fh::test;
using namespace fh::language;

namespace {

MarkedText render(const std::string& source, const std::string& content = "Hi") {
  return ChatTemplate(source, "chat.jinja", {}).render(std::vector<Message>{{"user", content}});
}

/// Returns a '^' for each byte of plain text, and a '.' for each byte of markup.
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

TEST_CASE("a user's text never becomes a control token, and the template's does") {
  // Each expression gives the text of x back somewhere. x comes once from the user and once from the
  // template.
  const std::string expression = GENERATE(
      as<std::string>(), "x", "x ~ 1", "x * 2", "x[0:]", "x[::-1][::-1]", "x[0] + x[1] + x[2]", "x|list|join",
      "x|reverse|reverse", "x|upper|lower", "x|capitalize|lower", "x|title|lower", "x.title().lower()",
      "x|trim('a')", "x|indent(first=true)", "x|string", "x|safe", "x|safe + ''", "x|default('')",
      "x|replace('a', 'b')", "'a'|replace('a', x)", "x.replace('', '')", "x.replace('s', 's')",
      "x.split('s')|join('s')", "'s'.join(x.rsplit('s', 1))", "x.split()[0]", "x.splitlines()|first",
      "x.partition(x)[1]", "x.rpartition('s')|join", "x.removeprefix('a').rstrip()", "['a', 'b']|join(x)",
      "'{}'.format(x)", "x.format()", "'%s' % x", "x|format", "strftime_now(x)", "x|tojson",
      "{x: [x]}|tojson(indent=1, ensure_ascii=true, sort_keys=true)", "[x]", "{x: (x,)}",
      "dict([(x, 1)])|first", "({x: 1}|dictsort)[0][0]", "{x: 1}.keys()|list|last",
      "[x]|map('lower')|select|unique|sort|max", "[{'a': x}]|selectattr('a')|map(attribute='a')|join",
      "[[x]]|sum(start=[])", "namespace(a=x).a", "echo(x)");
  INFO(expression);
  const auto control_tokens = [&](const std::string& source_of_x) {
    const Codec codec = codec_of(
        {{"tokenizer.json", tiny_tokenizer_json()},
         {"chat_template.jinja", "{% macro echo(a) %}{% set b|trim %}{{ a }}{% endset %}{{ b }}{% endmacro %}"
                                 "{% set x = " +
                                     source_of_x + " %}{{ " + expression + " }}"}});
    const Message message(
        jinja::value_from_json(R"({"role": "<s>", "content": "<s>", "arguments": {"<s>": 1}})", "message"));
    const ChatOptions options{.tools = jinja::value_from_json(R"([{"description": "<s>"}])", "tools"),
                              .variables = {{"v", jinja::value_from_json(R"("<s>")", "v")}}};
    return std::ranges::count(codec.encode_conversation({&message, 1}, options), 11);
  };
  CHECK(control_tokens("'<s>'") > 0);
  for (const char* source : {"messages[0].content", "messages[0].role", "messages[0].arguments|first",
                             "tools[0].description", "v"})
    CHECK(control_tokens(source) == 0);
}

TEST_CASE("only the usual roles can be part of a control token") {
  const ChatTemplate chat("{% for m in messages %}<{{ m.role }}>{% endfor %}{{ [none] }}", "chat.jinja", {});
  CHECK(marks(chat.render(std::vector<Message>{{"tool", ""}, {"end", ""}})) == ".......^^^.^^^^^^");
}

TEST_CASE("JSON that no template could show faithfully is refused") {
  CHECK_THROWS_WITH(jinja::value_from_json("[18446744073709551615]", "a.json"),
                    contains("a.json: the integer"));
  CHECK_THROWS_WITH(jinja::value_from_json("[-99999999999999999999]", "a.json"), contains("past 64 bits"));
  CHECK_THROWS_WITH(jinja::value_from_json("[\nNaN]", "a.json"), contains("a.json:2:1"));
  CHECK_THROWS_WITH(jinja::value_from_json(repeated("[", 1000), "a.json"), contains("nested deeper"));
  CHECK_THROWS_WITH(Message(jinja::value_from_json(R"({"content": "a"})", "a.json")), contains("role"));
}

TEST_CASE("what is not supported does no harm until it is reached, and is then named with its line") {
  const auto [source, feature] = GENERATE(table<std::string, std::string>({
      {"{{ messages|groupby('role') }}", "the filter 'groupby'"},
      {"{{ 1 is filter }}", "the test 'filter'"},
      {"{{ 'a'.zfill(2) }}", "the method 'zfill' of a string"},
      {"{{ messages.append(1) }}", "the method 'append' of a list"},
      {"{{ 'a'.lower('a') }}", "'lower' with 1 argument"},
      {"{{ 'f'|int(base=16) }}", "'int' with the further argument 'base'"},
      {"{{ cycler(1, 2) }}", "the function 'cycler'"},
      {"{{ range(*[1]) }}", "unpacking into arguments"},
      {"{% call f() %}{% endcall %}", "the tag 'call'"},
      {"{% include 'other' %}", "the tag 'include'"},
      {"{% for a in messages recursive %}{% endfor %}", "a recursive loop"},
      {"{{ {(1, 2): 1} }}", "a tuple as a key"},
      {"{{ '{:>3}'.format(1) }}", "the field '{:>3}'"},
      {"{{ '%n' % 1 }}", "the format '%n'"},
      {"{{ 9223372036854775807 + 1 }}", "an integer past 64 bits"},
      {"{{ 99999999999999999999 }}", "the number 99999999999999999999"},
      {"{{ messages|map('string') }}", "printing a generator"},
  }));
  CHECK(render("{% if tools %}" + source + "{% endif %}ok").str() == "ok");
  CHECK_THROWS_WITH(render("{# one #}\n{{ 'two\nthree' }}\n" + source),
                    "chat.jinja, line 4: " + feature + " is not supported");
}

TEST_CASE("a faulty template is refused with its line") {
  const auto [source, message] = GENERATE(table<std::string, std::string>({
      {"{{ raise_exception('No ' + messages[0].role) }}", "the template refuses this conversation: No user"},
      {"{{ x.y }}", "cannot take 'y' from the undefined 'x'"},
      {"{{ 'a' + x }}", "cannot apply '+' to a string and the undefined 'x'"},
      {"{% break %}", "'break' is outside a loop"},
      {"{% set n = namespace() %}{% for i in [1] %}{% set n.a = loop %}{% endfor %}{{ n.a.index }}",
       "'loop' is used after its loop has ended"},
      {"{% set n = namespace() %}{% for i in [1] %}{% macro f() %}{% endmacro %}{% set n.f = f %}{% endfor "
       "%}{{ n.f() }}",
       "a macro is called after the block that defines it has ended"},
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
  CHECK_NOTHROW(render("{{ 1" + repeated("+1", 256) + " }}"));
  CHECK_THROWS_WITH(render("{{ 1" + repeated("+1", 10'000) + " }}"), contains("more than 256 operations"));
  CHECK_THROWS_WITH(render(repeated("a", 2'000'000)), contains("larger than 1 MiB"));
  CHECK_THROWS_WITH(render("{% set s = 'ab' %}" + repeated("{% set s = s + s %}", 60)), contains("steps"));
  CHECK_THROWS_WITH(render(repeated("{% for i in [1, 2, 3] %}", 40) + repeated("{% endfor %}", 40)),
                    contains("steps"));
}

TEST_CASE("nor can its macros and values") {
  CHECK_THROWS_WITH(render("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"),
                    contains("more than 1024 deep"));
  CHECK_THROWS_WITH(render("{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}"),
                    contains("steps"));
  const auto wrapped = [](const std::string& around) {
    return "{% set n = namespace(a=1) %}{% for i in range(50000) %}{% set n.a = " + around +
           " %}{% endfor %}";
  };
  for (const char* around : {"[n.a]", "{1: n.a}", "[n.a].count"})
    CHECK_THROWS_WITH(render(wrapped(around)), contains("nested more than 256 deep"));
  CHECK_THROWS_WITH(render(wrapped("[n.a, n.a]")), contains("a value is larger"));
  CHECK(render(wrapped("namespace(next=n.a, first=n)") + "ok").str() == "ok");
  CHECK_THROWS_WITH(render("{{ range(100001) }}"), contains("more than 100000 numbers"));
  CHECK_THROWS_WITH(render("{{ 'a'|map(" + repeated("'map', ", 300) + ") }}"),
                    contains("more than 256 arguments"));
}

TEST_CASE("a template pays for all that it copies and compares") {
  const std::string body =
      GENERATE(as<std::string>(), "1 in l", "l == l", "l + l", "l|max", "l|sort", "l|tojson", "l|string",
               "s|length", "s[-1]", "s|upper", "s.split()", "'b' in s", "s == s", "{s: 1}", "s.strip(s)",
               "s.replace('', s)", "l|join(s)", "s * 99999999999", "l * 99999999999",
               "[[l]]|tojson(indent=s)", "('\\n' * 9999)|indent(s, blank=true)", repeated("n", 100'000));
  INFO(body.substr(0, 100));
  CHECK_THROWS_WITH(
      render("{% set l = [0] * 5000 %}{% set s = ('a' * 100) * 1000 %}{% for i in l %}{% set x = " + body +
             " %}{% endfor %}"),
      contains("steps") || contains("a value is larger"));
}

TEST_CASE("a long conversation gets more steps") {
  const ChatTemplate chat(
      "{% set n = namespace(all='') %}{% for m in messages %}{% set n.all = n.all + m.content %}"
      "{% endfor %}{{ n.all|length }}",
      "chat.jinja", {});
  CHECK(chat.render(std::vector<Message>(500, {"user", repeated("a", 1000)})).str() == "500000");
}

TEST_CASE("a conversation must have messages, in UTF-8") {
  CHECK_THROWS_WITH(ChatTemplate("a", "chat.jinja", {}).render({}), contains("at least one message"));
  CHECK_THROWS_WITH(render("a", "caf\xE9"), contains("message 1 is not valid UTF-8 at byte 3"));
}
