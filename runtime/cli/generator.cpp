#include "runtime/cli/generator.h"

#include "runtime/support/text_file.h"

#include <utility>

namespace fh::host {
namespace {

language::Sampler make_sampler(const ReplyOptions& options) {
  try {
    require_valid(options.rules);
    return language::Sampler(options.sampling);
  } catch (const language::Error& error) {
    throw UsageError(error.what());
  }
}

} // namespace

Generator::Generator(const Invocation& invocation, const ReplyOptions& options, std::string_view ending,
                     int64_t snapshots)
    : invocation_(invocation), options_(options), ending_(ending), snapshots_(snapshots),
      context_(TokenEntry::next_of(invocation.model).context), sampler_(make_sampler(options)),
      source_(invocation), codec_(source_.read_codec()), trie_(codec_) {
  const language::SamplingOptions& sampling = options.sampling;
  if (sampling.temperature == 0 && (sampling.top_k != 0 || sampling.top_p != 1))
    invocation.note("--top-k and --top-p have no effect at --temperature 0");
  if (sampling.temperature == 0 && sampling.min_p != 0)
    invocation.note("--min-p has no effect at --temperature 0");
  if (options.schema)
    constraint_.emplace(std::make_shared<language::schema::Grammar>(language::schema::compile_schema(
                            io::read_file(*options.schema), options.schema->string())),
                        trie_);
}

Scheduler& Generator::scheduler() {
  return scheduler_ ? *scheduler_ : scheduler_.emplace(TokenConsumer::of(source_.open_session()), snapshots_);
}

language::MarkedText Generator::reply(const Prompt& prompt) {
  Reply reply(codec_, context_, prompt, options_.rules, sampler_, constraint_ ? &*constraint_ : nullptr);
  std::string separator;
  stream_reply(scheduler(), reply, [&](const Reply::Piece& piece) {
    if (!options_.ids)
      invocation_.print(piece.text);
    else if (piece.token)
      invocation_.print(std::exchange(separator, " ") + std::to_string(*piece.token));
  });
  invocation_.print(ending_);
  if (reply.ending == Ending::full_context)
    invocation_.note("stopped, as the context of " + std::to_string(context_) + " tokens is full");
  return std::move(reply.text);
}

std::optional<std::string> Generator::misfit() const {
  if (!constraint_ || constraint_->is_complete()) return std::nullopt;
  return "the reply was cut off before its JSON was complete; allow more tokens, or bound the schema's "
         "lengths";
}

} // namespace fh::host
