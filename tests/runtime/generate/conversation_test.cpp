#include "runtime/generate/conversation.h"
#include "tests/support/catch.h"

namespace fh::host {
namespace {

/// Each "a" of a message is one token, and the template adds none.
language::Codec codec_of_one_letter() {
  language::TokenizerDescription description;
  description.tokens.push_back("a");
  description.tokens.push_back("?");
  return {language::Tokenizer(std::move(description)),
          {.chat_template = "{% for m in messages %}{{ m.content }}{% endfor %}"}};
}

// At the greater length, a search that encoded every ending would not end before the test's time limit.
TEST_CASE("the oldest turns are dropped until a quarter of the context is free") {
  const int64_t turns = GENERATE(20, 20'000);
  const language::Codec codec = codec_of_one_letter();
  std::string note;
  Conversation conversation(codec, 40, std::nullopt, {}, [&](const std::string& text) { note = text; });
  std::vector<Conversation::Entry> history;
  for (int64_t turn = 0; turn < turns; ++turn) {
    history.push_back({"user", language::MarkedText::plain("a")});
    history.push_back({"assistant", language::MarkedText::plain("aaa")});
  }
  conversation.set_history(std::move(history));

  const Prompt prompt = conversation.prompt_for("aa");
  CHECK(prompt.tokens.size() == 30);
  CHECK(conversation.history().size() == 14);
  CHECK(note.ends_with("dropped the oldest " + std::to_string(turns - 7) + " turns"));

  // A long reply may take the free quarter too, once no turn is left.
  CHECK_FALSE(prompt.shorten(39).has_value());
  CHECK(conversation.history().size() == 14);
  CHECK(prompt.shorten(38).value_or(Tokens()).size() == 2);
  CHECK(conversation.history().empty());
}

} // namespace
} // namespace fh::host
