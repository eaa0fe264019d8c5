#include "runtime/cli/chat_options.h"
#include "runtime/cli/generator.h"
#include "runtime/cli/text_input.h"

namespace fh::host {
namespace {

std::string read_prompt(const Invocation& invocation, const GenerateOptions& options) {
  if (options.prompt) return *options.prompt;
  if (!options.prompt_file) throw UsageError("--prompt or --prompt-file is required");
  std::string text = read_text_input(invocation, *options.prompt_file);
  // Editors and echo end the last line, which would make the model start a new one.
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

Prompt prompt_of(const Invocation& invocation, const GenerateOptions& options, const ReplyOptions& reply,
                 const Generator& generator, const std::string& text) {
  const language::Codec& codec = generator.codec();
  if (!options.chat)
    return checked_prompt(codec.encode_prompt(text, language::ControlTokens::as_tokens), true,
                          generator.context());
  std::vector<language::Message> messages;
  if (reply.system) messages.emplace_back("system", *reply.system);
  messages.emplace_back("user", text);
  return checked_prompt(codec.encode_conversation(messages, read_chat_options(invocation, reply, codec)),
                        false, generator.context());
}

} // namespace

void generate(const Invocation& invocation, const GenerateOptions& options, const ReplyOptions& reply) {
  const std::string text = read_prompt(invocation, options);
  if (text.empty()) throw std::runtime_error("the prompt is empty");
  // A pipe gets exactly the new text. A terminal gets a final newline, so that the shell's prompt starts on
  // its own line.
  Generator generator(invocation, reply, reply.ids || invocation.console.out_is_terminal ? "\n" : "",
                      /*snapshots=*/0);

  const bool encodes = needs_source(invocation.model) && !options.chat;
  generator.reply(encodes ? generator.encode_source(text)
                          : prompt_of(invocation, options, reply, generator, text));
  if (const auto misfit = generator.misfit()) throw std::runtime_error(*misfit);
}

} // namespace fh::host
