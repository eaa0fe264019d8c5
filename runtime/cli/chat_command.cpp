#include "runtime/cli/chat_options.h"
#include "runtime/cli/generator.h"
#include "runtime/cli/text_input.h"
#include "runtime/generate/conversation.h"

#include <ostream>

namespace fh::host {
namespace {

std::optional<std::string> read_line(const Console& console, std::string_view cue) {
  if (console.in_is_terminal) console.err << cue << std::flush;
  std::optional<std::string> line = read_stdin_line(console.in);
  if (!line) return std::nullopt;
  if (line->starts_with("\xEF\xBB\xBF")) line->erase(0, 3);
  if (line->ends_with('\r')) line->pop_back();
  return line;
}

/// On a terminal a message of several lines stands between two lines of three quotes, so that any text can be
/// pasted there. In a pipe each line is a message, whatever it holds.
std::optional<std::string> read_message(const Console& console) {
  constexpr std::string_view fence = R"(""")";
  std::optional<std::string> line = read_line(console, "> ");
  if (!console.in_is_terminal || line != fence) return line;
  std::string message;
  while ((line = read_line(console, ". ")) && line != fence) message += *line + '\n';
  if (!message.empty()) message.pop_back();
  return message;
}

} // namespace

void chat(const Invocation& invocation, const ReplyOptions& options) {
  const Console& console = invocation.console;
  Generator generator(invocation, options, "\n", Scheduler::usual_snapshots);
  Conversation conversation(generator.codec(), generator.context(), options.system,
                            read_chat_options(invocation, options, generator.codec()),
                            [&](const std::string& note) { invocation.note(note); });
  generator.scheduler(); // The weights are packed before the user is asked for a message.
  while (const std::optional<std::string> message = read_message(console)) {
    if (message->find_first_not_of(" \t\n") == std::string::npos) continue;
    if (const auto refusal = conversation.refusal_of(*message)) {
      invocation.note("skipped a message: " + *refusal);
      continue;
    }
    conversation.remember(*message, generator.reply(conversation.prompt_for(*message)));
    if (const auto misfit = generator.misfit()) invocation.note(*misfit);
  }
  if (console.in_is_terminal) console.err << '\n';
}

} // namespace fh::host
