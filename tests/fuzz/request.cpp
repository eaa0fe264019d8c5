// A letter that picks a chat template, the body of a request for completions, and a model's reply to it.
#include "runtime/serve/request.h"
#include "tests/fuzz/chat_codec.h"
#include "tests/fuzz/target.h"

void fh::fuzz::exercise(std::string_view input) {
  constexpr int64_t context = 8192, vocabulary = 258;
  const std::vector<std::string_view> parts = parts_of(input, 3);
  const language::Field body = language::Field::parse(parts[1], "the request");
  const auto read =
      body["messages"].is_null() ? serving::read_completion_request : serving::read_chat_request;
  const serving::Request request = read(body, {chat_codec(parts[0]), context, vocabulary});
  for (const host::Tokens& prompt : request.prompts) {
    check(!prompt.empty() && std::ssize(prompt) <= context, "a prompt fits the context");
    for (const auto token : prompt) check(token >= 0 && token < vocabulary, "a token is in the vocabulary");
  }

  language::ReplyReader reader(request.plan);
  for (const char& byte : parts[2]) reader.push({&byte, 1});
  reader.finish();
}
