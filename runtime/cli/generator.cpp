#include "runtime/cli/generator.h"

#include "runtime/support/text_file.h"
#include "runtime/text/json.h"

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
  if (!scheduler_ && needs_source(invocation_.model))
    throw std::runtime_error("an encoder-decoder holds no conversation; give `generate` a plain prompt");
  return scheduler_ ? *scheduler_ : scheduler_.emplace(TokenConsumer::of(source_.open_session()), snapshots_);
}

Prompt Generator::encode_source(std::string_view text) {
  const fh_entry& entry = require_entry(invocation_.model, "encode_source");
  if (entry.input_count != 1 || entry.inputs[0].dtype != FH_I32 || entry.inputs[0].rank != 1)
    throw std::runtime_error(
        "this command needs a model of text, but the entry 'encode_source' does not take tokens");
  Tokens tokens;
  int64_t start = 0;
  source_.read_text_files([&](const language::FileLookup& files, const std::string& origin) {
    const Tokens bare = codec_.tokenizer().encode(text, language::ControlTokens::as_tokens);
    tokens = framed(language::describe_tokenizer(files, origin).single_frame, bare, {}, INT32_MAX).tokens;
    for (const std::string name : {"generation_config.json", "config.json"}) {
      const language::Json id =
          language::Json::parse(files(name).value_or("{}"), name)["decoder_start_token_id"];
      if (id.is_null() && name != "config.json") continue;
      start = id.integer();
      if (start < 0 || start > INT32_MAX) id.fail("is not a token");
      break;
    }
  });
  const int64_t limit = shape_of(entry.inputs[0], largest_sizes(invocation_.model, entry))[0];
  if (const auto overflow = overflow_of("the prompt", tokens, limit)) throw std::runtime_error(*overflow);
  Session session = source_.open_session();
  session.call(entry.name,
               {{entry.inputs[0].name, "i32", {std::ssize(tokens)}, std::as_bytes(std::span(tokens))}});
  scheduler_.emplace(TokenConsumer::of(std::move(session)), snapshots_);
  return {{static_cast<language::TokenId>(start)}};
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
