#include "runtime/host/generator.h"

#include <istream>
#include <ostream>

namespace fh::host {
namespace {

using text::Message;

class Chat {
public:
  Chat(const Invocation& invocation, const ReplyOptions& options)
      : invocation_(invocation), generator_(invocation, options, "\n") {
    if (options.system) system_.push_back({"system", *options.system});
    // What would spoil every turn is an error now.
    if (const auto refusal = generator_.refusal("the system prompt", encode({}, "?")))
      throw std::runtime_error(*refusal);
    generator_.model();
  }

  void take_turn(const std::string& message) {
    if (const auto refusal = refusal_of(message)) {
      invocation_.note("skipped a message: " + *refusal);
      return;
    }
    const auto shorten = [&](int64_t reply_tokens) { return drop_old_turns(message, reply_tokens); };
    Tokens prompt = encode(history_, message);
    if (std::ssize(prompt) > generator_.context()) prompt = shorten(0).value_or(prompt);

    std::string reply = generator_.reply(prompt, false, shorten);
    history_.push_back({"user", message});
    history_.push_back({"assistant", std::move(reply)});
  }

private:
  Tokens encode(std::span<const Message> history, const std::string& message) const {
    std::vector<Message> messages = system_;
    messages.insert(messages.end(), history.begin(), history.end());
    messages.push_back({"user", message});
    Tokens tokens = generator_.codec().encode_conversation(messages, {.now = started_});
    if (tokens.empty()) throw text::Error("the chat template gives no tokens");
    return tokens;
  }

  std::optional<std::string> refusal_of(const std::string& message) const {
    try {
      return generator_.refusal("with the system prompt it", encode({}, message));
    } catch (const text::Error& error) {
      return error.what();
    }
  }

  /// All that follows a dropped turn must be read again, so a quarter of the context is freed at a time.
  std::optional<Tokens> drop_old_turns(const std::string& message, int64_t reply_tokens) {
    const int64_t context = generator_.context();
    for (size_t turns = 1; 2 * turns <= history_.size(); ++turns) {
      const std::span<const Message> kept = std::span(history_).subspan(2 * turns);
      Tokens prompt = encode(kept, message);
      if (std::ssize(prompt) + reply_tokens > (kept.empty() ? context : context - context / 4)) continue;
      history_.erase(history_.begin(), history_.end() - std::ssize(kept));
      invocation_.note("the context of " + std::to_string(context) + " tokens is full: dropped the oldest " +
                       (turns == 1 ? "turn" : std::to_string(turns) + " turns"));
      return prompt;
    }
    return std::nullopt;
  }

  const Invocation& invocation_;
  Generator generator_;
  std::time_t started_ = std::time(nullptr); // a template that tells the date keeps its tokens over midnight
  std::vector<Message> system_;
  std::vector<Message> history_; // a question and its reply for each turn
};

} // namespace

void chat(const Invocation& invocation, const ReplyOptions& options) {
  const Console& console = invocation.console;
  Chat chat(invocation, options);
  for (std::string line;;) {
    if (console.in_is_terminal) console.err << "> " << std::flush;
    if (!std::getline(console.in, line)) break;
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    if (line.ends_with('\r')) line.pop_back();
    if (line.find_first_not_of(" \t") != std::string::npos) chat.take_turn(line);
  }
  if (console.in_is_terminal) console.err << '\n';
}

} // namespace fh::host
