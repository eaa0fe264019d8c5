// A letter that picks a chat template, and a file of examples for fine-tuning.
#include "runtime/data/examples.h"
#include "runtime/data/json_lines.h"
#include "runtime/support/text_file.h"
#include "tests/fuzz/chat_codec.h"
#include "tests/fuzz/target.h"

void fh::fuzz::exercise(std::string_view input) {
  const std::vector<std::string_view> parts = parts_of(input, 2);
  const language::Codec& codec = chat_codec(parts[0]);
  const auto take = [&](const language::Field& record, const std::string&) {
    for (const training::Example& example : training::examples_of(record, codec)) {
      check(example.is_trained.size() == example.tokens.size(), "each token is trained or not");
      check(example.tokens.empty() || !example.is_trained[0], "the first token is not trained");
      training::describe_example(example, codec.tokenizer());
    }
    return true;
  };
  training::for_each_record(io::decode_text(parts[1], "chats.jsonl"), "chats.jsonl", take);
}
