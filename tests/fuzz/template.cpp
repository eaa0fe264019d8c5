// A chat template, the text of a message, and perhaps tools in JSON.
#include "runtime/text/chat_template.h"
#include "runtime/text/jinja/json_value.h"
#include "tests/fuzz/target.h"

void fh::fuzz::exercise(std::string_view input) {
  const std::vector<std::string_view> parts = parts_of(input, 3);
  const std::vector<language::Message> messages{
      {"system", " Be brief.\n"}, {"user", std::string(parts[1])}, {"assistant", "歪!"}};
  language::ChatOptions options{.now = 0};
  if (!parts[2].empty()) options.tools = language::jinja::value_from_json(parts[2], "tools");
  language::ChatTemplate(parts[0], "template", {{"bos_token", "<s>"}}).render(messages, options);
}
