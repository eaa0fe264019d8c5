// The commands for language models, on a vocabulary of ASCII and two control tokens.
#include "runtime/cli/text_input.h"
#include "runtime/generate/forced_text.h"
#include "runtime/weights/packing.h"
#include "tests/runtime/cli/toy_program.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace fh::test {
namespace {

using host::Tokens;

constexpr int begin_token = 128, end_token = 129;

std::string tokenizer_json() {
  std::ostringstream json;
  json << R"({"added_tokens": [{"id": 128, "content": "<s>", "special": true},
                               {"id": 129, "content": "<e>", "special": true}],
    "post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
                       "special_tokens": {"<s>": {"ids": [128]}}},
    "decoder": {"type": "Fuse"}, "model": {"type": "BPE", "merges": [], "vocab": {)";
  for (int c = 0; c < 128; ++c)
    json << (c > 0 ? "," : "") << "\"\\u" << std::hex << std::setw(4) << std::setfill('0') << c
         << "\":" << std::dec << c;
  return json.str() + "}}}";
}

/// '<' and '>' stand for the control tokens.
Tokens tokens_of(std::string_view text) {
  Tokens tokens(text.begin(), text.end());
  std::ranges::replace(tokens, '<', begin_token);
  std::ranges::replace(tokens, '>', end_token);
  return tokens;
}

/// Returns the bigram table of a model that never stops, and whose next letter depends on all earlier tokens.
Floats babbler() {
  Floats bigram;
  for (int i = 0; i < toy_vocabulary * toy_vocabulary; ++i)
    bigram.push_back(i % toy_vocabulary >= 'a' && i % toy_vocabulary <= 'z' ? 0 : -50);
  return bigram;
}

/// Returns the bigram table of a model that continues the alphabet, and gives `last` after 'z'.
Floats reciter(int last = end_token) {
  Floats bigram = babbler();
  for (int c = 'a'; c <= 'z'; ++c) bigram[c * toy_vocabulary + (c == 'z' ? last : c + 1)] = 10;
  return bigram;
}

std::string greedy(const Floats& bigram, std::string_view prompt, int count) {
  Tokens tokens = tokens_of(prompt);
  for (int i = 0; i < count; ++i) {
    const Floats logits = toy_logits(bigram, tokens);
    tokens.push_back(static_cast<int>(std::ranges::max_element(logits) - logits.begin()));
  }
  return {tokens.end() - count, tokens.end()};
}

struct Talker : ToyProgram {
  explicit Talker(const Floats& bigram, const fh_model& model = cached_language_model()) : ToyProgram(model) {
    save("lm/model.safetensors", {tensor("bigram", "f32", {toy_vocabulary, toy_vocabulary}, bigram)});
    folder.write("lm/tokenizer.json", tokenizer_json());
    folder.write("lm/generation_config.json", R"({"eos_token_id": [129, 4]})");
    folder.write("lm/chat_template.jinja",
                 "{% for m in messages %}<s>"
                 "{% if m.role == 'system' %}s{% elif m.role == 'user' %}u{% else %}a{% endif %}"
                 "{{ m.content }}<e>{% endfor %}"
                 "{% if add_generation_prompt %}<s>a{% endif %}");
    build_with("lm");
    toy_tokens_fed = 0;
  }
};

TEST_CASE("a language model gives the same logits however its state was reached") {
  const bool cached = GENERATE(true, false);
  const fh_model model = cached ? cached_language_model() : recurrent_language_model();
  const Floats bigram = babbler();
  const auto read = [&](const fh_parameter&) { return std::as_bytes(std::span(bigram)); };
  host::Scheduler scheduler(host::TokenConsumer::of(host::Session(model, host::pack_weights(model, read))));

  const auto tokens_fed_for = [&](std::string_view text) {
    toy_tokens_fed = 0;
    const Tokens tokens = tokens_of(text);
    Floats last;
    host::ForcedText prompt(tokens, std::ssize(tokens), [&](int64_t, std::span<const float> logits) {
      last.assign(logits.begin(), logits.end());
    });
    scheduler.run(prompt);
    CHECK(last == toy_logits(bigram, tokens));
    return toy_tokens_fed;
  };
  CHECK(tokens_fed_for("longer than two chunks") == 22);
  CHECK(tokens_fed_for("longer than two chunks!!") == 2);
  CHECK(tokens_fed_for("longer than one") == (cached ? 3 : 15));
  CHECK(tokens_fed_for("longer") == (cached ? 1 : 6));
  CHECK(tokens_fed_for("x") == 1);
}

TEST_CASE("a model that does not keep to the protocol is told how") {
  CHECK_THAT(ToyProgram(affine_model()).error({"chat"}),
             contains("needs a language model, but the model has no entry 'next'"));
  ToyProgram program(cached_language_model());
  fh_entry wrong = program.model.entries[1];
  wrong.name = "next";
  program.model.entries = &wrong;
  program.model.entry_count = 1;
  CHECK_THAT(program.error({"chat"}), contains("the one output 'logits', f32[vocabulary]"));
  CHECK_THAT(ToyProgram(cached_language_model()).error({"chat"}), contains("no tokenizer"));
}

TEST_CASE("generate prints the new text alone") {
  const Talker talker(babbler(), GENERATE(cached_language_model(), recurrent_language_model()));
  const std::string prompt = GENERATE("A prompt of three chunks", "--chat", "[a, b]", "{}", "\"quoted\"");
  const Outcome outcome = talker.run({"generate", "--prompt", prompt, "--max-tokens", "12"});
  CHECK(outcome.out == greedy(babbler(), "<" + prompt, 12));
  CHECK(outcome.err.empty());
  CHECK(toy_tokens_fed == 1 + std::ssize(prompt) + 11);
}

TEST_CASE("every end token stops generation") {
  const Talker talker(reciter(GENERATE(end_token + 0, 4)));
  CHECK(talker.output({"generate", "--prompt", "w"}) == "xyz");
  CHECK(talker.output({"generate", "--prompt", "w", "--ids"}) == "120 121 122\n");
  CHECK(talker.output({"generate", "--prompt", "w", "--max-tokens", "0"}).empty());
}

TEST_CASE("a prompt may come from a file or from stdin, as an editor saved it") {
  const Talker talker(babbler());
  const std::string saved = GENERATE(as<std::string>(), "a\nb", "a\nb\n",
                                     "\xEF\xBB\xBF"
                                     "a\r\nb\r\n",
                                     std::string("\xFF\xFE"
                                                 "a\0\n\0b\0",
                                                 8));
  const std::string file = talker.folder.write("prompt.txt", saved);
  CHECK(talker.output({"generate", "--prompt-file", file, "--max-tokens", "9"}) ==
        greedy(babbler(), "<a\nb", 9));
  CHECK(talker.output({"generate", "--prompt-file", "-", "--max-tokens", "9"}, saved) ==
        greedy(babbler(), "<a\nb", 9));
  CHECK_THAT(talker.error({"generate", "--prompt-file", talker.folder.write("latin.txt", "caf\xE9")}),
             contains("latin.txt"));
  CHECK_THAT(talker.error({"generate", "--prompt-file", "-"}), contains("the prompt is empty"));
  CHECK_THAT(talker.error({"generate", "--prompt-file", file, "--prompt", "a"}, 2), contains("excludes"));
}

TEST_CASE("stdin and its lines are read up to a limit") {
  const std::string text(100'000, 'x');
  std::istringstream fitting(text), longer(text + "x"), lines("abc\n\nabcd\n");
  CHECK(host::read_stdin(fitting, text.size()) == text);
  CHECK_THROWS_WITH(host::read_stdin(longer, text.size()), contains("stdin is over the limit"));
  CHECK(host::read_stdin_line(lines, 3).value_or("none") == "abc");
  CHECK(host::read_stdin_line(lines, 3).value_or("none").empty());
  CHECK_THROWS_WITH(host::read_stdin_line(lines, 3), contains("a line of stdin is over the limit"));
}

TEST_CASE("a reply fits its schema, or is reported as cut off") {
  // After the letters, the model likes a quote best, and then the exclamation mark.
  Floats bigram = reciter();
  for (int row = 0; row < toy_vocabulary; ++row) {
    bigram[(row * toy_vocabulary) + '"'] = -10;
    bigram[(row * toy_vocabulary) + '!'] = -20;
  }
  const Talker talker(bigram);
  const std::string schema =
      talker.folder.write("schema.json", R"({"type": "string", "pattern": "^w[a-z]*!$", "maxLength": 4})");
  const std::string json = "\"wxy!\"";
  CHECK(talker.output({"generate", "--prompt", "a", "--schema", schema}) == json);
  CHECK(talker.output({"generate", "--prompt", "a", "--schema", schema, "--max-tokens", "6"}) == json);
  CHECK_THAT(talker.output({"generate", "--prompt", "a", "--schema", schema, "--temperature", "1"}),
             contains("\"w") && contains("!\""));

  const Outcome cut = talker.run({"generate", "--prompt", "a", "--schema", schema, "--max-tokens", "5"});
  CHECK(cut.status == 1);
  CHECK_THAT(cut.err, contains("before its JSON was complete"));
  CHECK(talker.output({"chat", "--schema", schema}, "1\n2\n") == json + "\n" + json + "\n");
  CHECK_THAT(talker.error({"chat", "--schema", talker.folder.write("not.json", R"({"not": {}})")}),
             contains("not.json: the keyword 'not'"));
}

TEST_CASE("only a terminal takes a message of several lines") {
  Talker talker(reciter());
  const std::string typed = "\"\"\"\n1\n\n2\n\"\"\"\n3\n";
  CHECK(talker.output({"chat", "--max-tokens", "1"}, typed) == "b\nb\nb\nb\nb\n");
  talker.reads_from_terminal = true;
  CHECK(talker.run({"chat", "--max-tokens", "1"}, typed).out == "b\nb\n");
  CHECK(toy_last_cache == tokens_of("<u1\n\n2><ab><u3><a"));
}

TEST_CASE("a packed file carries the tokenizer and the chat template") {
  const Talker talker(reciter());
  talker.output({"pack"});
  std::filesystem::remove_all(talker.path("lm"));
  CHECK(talker.output({"generate", "--chat", "--system", "S", "--prompt", "<e>", "--max-tokens", "1"}) ==
        "b");
  Tokens expected = tokens_of("<sS><u.e.><a");
  expected[6] = '<';
  expected[8] = '>';
  CHECK(toy_last_cache == expected);
}

TEST_CASE("generate keeps to the context") {
  const Talker talker(babbler());
  const std::string filling(toy_context - 1, 'x');
  const Outcome outcome = talker.run({"generate", "--prompt", filling.substr(3)});
  CHECK(outcome.status == 0);
  CHECK(outcome.out.size() == 4);
  CHECK_THAT(outcome.err, contains("stopped, as the context of 96 tokens is full"));
  CHECK(talker.output({"generate", "--prompt", filling}).size() == 1);
  CHECK_THAT(talker.error({"generate", "--prompt", filling + "x"}),
             contains("takes 97 tokens, over the context of 96"));
  CHECK_THAT(talker.error({"generate", "--prompt", ""}), contains("the prompt is empty"));
  CHECK(Talker(babbler(), recurrent_language_model())
            .output({"generate", "--prompt", filling + "x", "--max-tokens", "9"})
            .size() == 9);
}

TEST_CASE("sampling follows its flags") {
  const Talker talker(babbler());
  const auto sample = [&](Arguments flags) {
    flags.insert(flags.begin(), {"generate", "--prompt", "Hi", "--max-tokens", "20", "--temperature", "1"});
    return talker.output(flags);
  };
  CHECK(sample({"--seed", "1"}) == sample({"--seed", "1", "--threads", "3"}));
  CHECK(sample({"--seed", "1"}) != sample({"--seed", "2"}));
  CHECK(sample({"--top-k", "1"}) == greedy(babbler(), "<Hi", 20));
  CHECK(sample({"--top-p", "0.001"}) == greedy(babbler(), "<Hi", 20));
  CHECK_THAT(talker.run({"chat", "--top-k", "5"}).err, contains("no effect"));
}

TEST_CASE("chat keeps its turns in one cache") {
  const Talker talker(babbler(), GENERATE(cached_language_model(), recurrent_language_model()));
  const std::string first = greedy(babbler(), "<sS><uOne><a", 4);
  const std::string transcript = "<sS><uOne><a" + first + "><uTwo><a";
  CHECK(talker.output({"chat", "--system", "S", "--max-tokens", "4"}, "\xEF\xBB\xBFOne\r\n\r\nTwo") ==
        first + "\n" + greedy(babbler(), transcript, 4) + "\n");
  CHECK(toy_tokens_fed == std::ssize(transcript) + 3);
}

TEST_CASE("chat reads again what its template has rewritten") {
  const bool cached = GENERATE(true, false);
  const Talker talker(babbler(), cached ? cached_language_model() : recurrent_language_model());
  // This template drops the start of each earlier reply, as Qwen3's drops earlier reasoning.
  talker.folder.write("lm/chat_template.jinja",
                      "{% for m in messages %}<s>{{ m.role[0] }}"
                      "{{ m.content[2:] if m.role == 'assistant' else m.content }}<e>{% endfor %}<s>a");
  std::string transcript, expected;
  for (const std::string message : {"One", "Two", "Six"}) {
    transcript += "<u" + message + "><a";
    const std::string reply = greedy(babbler(), transcript, 5);
    expected += reply + "\n";
    transcript += reply.substr(2) + ">";
  }
  CHECK(talker.output({"chat", "--max-tokens", "5"}, "One\nTwo\nSix\n") == expected);
}

TEST_CASE("a reply keeps its control tokens, unless the template refuses them") {
  Floats bigram = reciter();
  bigram[('c' * toy_vocabulary) + begin_token] = 30;
  bigram[(begin_token * toy_vocabulary) + 'y'] = 30;
  const Talker talker(bigram);
  CHECK(talker.output({"chat"}, "1\n2\n") == "bcyz\nbcyz\n");
  CHECK(toy_last_cache == tokens_of("<u1><abc<yz><u2><abc<yz"));
  talker.folder.write("lm/chat_template.jinja",
                      "{% for m in messages %}{{ raise_exception('tags') if '<s>' in m.content }}"
                      "<s>{{ m.role[0] }}{{ m.content }}<e>{% endfor %}<s>a");
  CHECK(talker.output({"chat"}, "1\n2\n") == "bcyz\nbcyz\n");
  CHECK(toy_last_cache == tokens_of("<u1><ayz><u2><abc<yz"));
}

TEST_CASE("tools and variables reach the template") {
  const Talker talker(reciter());
  talker.folder.write("lm/chat_template.jinja", "<s>{{ tools|tojson }}{{ [think, effort, n] }}");
  const std::string tools = talker.folder.write("tools.json", "\xEF\xBB\xBF[{\"z\": 1.0,\r\n\"a\": null}]");
  Arguments arguments = GENERATE(Arguments{"chat"}, Arguments{"generate", "--chat", "--prompt", "Hi"});
  arguments.insert(arguments.end(),
                   {"--max-tokens", "1", "--tools", tools, "--variable", "think=False", "--variable",
                    "effort=a=b", "--variable", "n=[2]", "--variable", "thnik=false"});
  const Outcome outcome = talker.run(arguments, "Hi\n");
  CHECK(toy_last_cache == tokens_of(R"(<[{"z": 1.0, "a": null}][False, 'a=b', [2]])"));
  CHECK_THAT(outcome.err, contains("does not use 'thnik'") && !contains("'think'"));
}

TEST_CASE("faulty tools and variables are named") {
  const Talker talker(reciter());
  CHECK_THAT(talker.error({"chat", "--tools", talker.folder.write("a.json", "{}")}),
             contains("a.json must hold an array"));
  CHECK_THAT(talker.error({"chat", "--tools", talker.folder.write("b.json", "[\n{,")}),
             contains("b.json:2:2"));
  CHECK_THAT(talker.error({"chat", "--variable", "messages=1"}), contains("'messages' cannot be set"));
  CHECK_THAT(talker.error({"chat", "--variable", "a=\xFF"}), contains("'a' is not valid UTF-8"));
  for (const Arguments& wrong :
       {Arguments{"chat", "--variable", "a"}, Arguments{"chat", "--variable", "a=[1"},
        Arguments{"generate", "--prompt", "Hi", "--variable", "a=1"}})
    CHECK(talker.run(wrong).status == 2);
}

TEST_CASE("chat drops the oldest turns when the context fills") {
  const Talker talker(reciter());
  const std::string alphabet = "bcdefghijklmnopqrstuvwxyz";
  const auto turn = [&](const std::string& message) { return "<u" + message + "><a" + alphabet; };
  // The third turn overflows in its reply or, with the long message, in its prompt.
  // Beside that message even one old turn would take the prompt past three quarters of the context.
  const std::string third = GENERATE(std::string("3"), std::string(31, '3'));
  const Outcome outcome = talker.run({"chat", "--system", "S"}, "1\n2\n" + third + "\n");
  CHECK(outcome.out == alphabet + "\n" + alphabet + "\n" + alphabet + "\n");
  CHECK_THAT(outcome.err, contains("is full: dropped the oldest turn"));
  CHECK(toy_last_cache == tokens_of("<sS>" + (third.size() == 1 ? turn("2") + ">" : "") + turn(third)));
}

TEST_CASE("chat skips a message that it cannot take, and goes on") {
  const Talker talker(reciter());
  const Outcome outcome =
      talker.run({"chat", "--max-tokens", "2"}, "1\n" + std::string(92, 'x') + "\n\xFF\n2\n");
  CHECK(outcome.status == 0);
  CHECK(outcome.out == "bc\nbc\n");
  CHECK_THAT(outcome.err, contains("takes 97 tokens, over the context") && contains("UTF-8"));
  CHECK(toy_last_cache == tokens_of("<u1><abc><u2><ab"));
  CHECK_THAT(talker.error({"chat", "--system", std::string(100, 's')}), contains("the system prompt takes"));

  const Outcome endless = Talker(babbler()).run({"chat"}, "1\n2\n");
  CHECK(endless.out.size() == size_t{2} * (toy_context - 6 + 1 + 1));
  CHECK_THAT(endless.err, contains("stopped") && contains("dropped the oldest turn"));
}

TEST_CASE("tokenize takes the file's exact bytes, and adds no BOS") {
  const Talker talker(babbler());
  CHECK(talker.output({"tokenize", "--file", talker.folder.write("a", "A<e>\r\n\x1A")}) ==
        "65 129 13 10 26\n");
  CHECK(talker.output({"tokenize", "--file", talker.folder.write("b", "")}) == "\n");
  CHECK_THAT(talker.error({"tokenize", "--file", talker.folder.write("latin", "caf\xE9!")}),
             contains("latin: "));
  CHECK_THAT(talker.error({"tokenize", "--file", talker.path("absent")}), contains("absent: No such file"));
}

TEST_CASE("a right guess saves calls, and a wrong one changes nothing") {
  const Floats bigram = reciter('a');
  const auto calls_for = [&](const std::string& prompt, bool speculates) {
    Talker talker(bigram, speculating_language_model());
    std::vector<std::string> words = {"generate", "--prompt", prompt, "--max-tokens", "20"};
    if (!speculates) words.emplace_back("--no-speculation");
    toy_calls = 0;
    CHECK_THAT(talker.output(words), contains(greedy(bigram, "<" + prompt, 20)));
    return toy_calls;
  };
  // The budget always allows the first guess, however the steps are timed.
  const std::string repeating = "abcdefghijklmnopqrstuvwxyzab";
  CHECK(calls_for(repeating, true) <= calls_for(repeating, false) - 3);
  const std::string misleading = "abcdzzzzzzzzzzzzab";
  CHECK(calls_for(misleading, true) == calls_for(misleading, false));
}

TEST_CASE("perplexity scores the second half of each whole window") {
  const Floats bigram = reciter();
  const Talker talker(bigram);
  const std::string file = talker.folder.write("text", "abcdxfghijklmopqrstuvw\n");

  // With BOS that is 23 tokens, since the final newline is dropped. BOS replaces each window's first.
  const auto expected = [&](const std::vector<std::string>& windows) {
    double loss = 0;
    for (const std::string& window : windows)
      for (size_t known = 5; known < 8; ++known) {
        const Floats logits = toy_logits(bigram, tokens_of(window.substr(0, known)));
        double total = 0;
        for (const double logit : logits) total += std::exp(logit);
        loss -= std::log(std::exp(double{logits[window[known]]}) / total);
      }
    return Approx(std::exp(loss / static_cast<double>(3 * windows.size()))).margin(1e-4);
  };
  const auto value_in = [](const std::string& line) { return std::stod(line.substr(line.find(' '))); };
  const std::string all = talker.output({"perplexity", "--file", file, "--window", "8"});
  CHECK(value_in(all) == expected({"<abcdxfg", "<ijklmop"}));
  CHECK_THAT(all, contains("over 6 tokens\n"));
  CHECK(value_in(talker.output({"perplexity", "--file", file, "--window", "8", "--windows", "1"})) ==
        expected({"<abcdxfg"}));
  for (const fh_model& model : {cached_language_model(), recurrent_language_model()})
    CHECK(Talker(bigram, model).output({"perplexity", "--file", file, "--window", "8", "--stepwise"}) == all);

  CHECK_THAT(talker.error({"perplexity", "--file", file}),
             contains("has 23 tokens, and two windows take 192"));
  CHECK_THAT(talker.error({"perplexity", "--file", file, "--window", "97"}),
             contains("outside the model's 3..96"));
}

} // namespace
} // namespace fh::test
