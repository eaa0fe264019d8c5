#include "runtime/cli/chat_options.h"
#include "runtime/cli/generator.h"

namespace fh::host {

void generate(const Invocation& invocation, const GenerateOptions& options, const ReplyOptions& reply) {
  if (options.prompt.empty()) throw std::runtime_error("the prompt is empty");
  // A pipe gets exactly the new text. A terminal gets a final newline, so that the shell's prompt starts on
  // its own line.
  Generator generator(invocation, reply, reply.ids || invocation.console.out_is_terminal ? "\n" : "");

  std::vector<language::Message> messages;
  if (reply.system) messages.emplace_back("system", *reply.system);
  messages.emplace_back("user", options.prompt);
  const Tokens prompt =
      options.chat ? generator.codec().encode_conversation(
                         messages, read_chat_options(invocation, reply, generator.codec()))
                   : generator.codec().encode_prompt(options.prompt, language::ControlTokens::as_tokens);
  generator.reply(checked_prompt(prompt, !options.chat, generator.context()));
}

} // namespace fh::host
