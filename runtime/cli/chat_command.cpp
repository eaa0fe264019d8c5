#include "runtime/cli/chat_options.h"
#include "runtime/cli/generator.h"
#include "runtime/generate/conversation.h"

#include <istream>
#include <ostream>

namespace fh::host {

void chat(const Invocation& invocation, const ReplyOptions& options) {
  const Console& console = invocation.console;
  Generator generator(invocation, options, "\n");
  Conversation conversation(generator.codec(), generator.context(), options.system,
                            read_chat_options(invocation, options, generator.codec()),
                            [&](const std::string& note) { invocation.note(note); });
  generator.model();
  for (std::string line;;) {
    if (console.in_is_terminal) console.err << "> " << std::flush;
    if (!std::getline(console.in, line)) break;
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    if (line.ends_with('\r')) line.pop_back();
    if (line.find_first_not_of(" \t") == std::string::npos) continue;
    if (const auto refusal = conversation.refusal_of(line))
      invocation.note("skipped a message: " + *refusal);
    else
      conversation.take_turn(line, [&](const Prompt& prompt) { return generator.reply(prompt); });
  }
  if (console.in_is_terminal) console.err << '\n';
}

} // namespace fh::host
