// A chat template, and the text of a message.
#include "runtime/text/chat_template.h"
#include "tests/fuzz/target.h"

void fh::fuzz::exercise(std::string_view input) {
  const std::vector<std::string_view> parts = parts_of(input, 2);
  const std::vector<language::Message> messages{
      {"system", " Be brief.\n"}, {"user", std::string(parts[1])}, {"assistant", "歪!"}};
  language::ChatTemplate(parts[0], "template", {{"bos_token", "<s>"}}).render(messages, {.now = 0});
}
