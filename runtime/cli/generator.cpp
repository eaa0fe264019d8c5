#include "runtime/cli/generator.h"

#include "runtime/support/text_file.h"

#include <utility>

namespace fh::host {
namespace {

language::Sampler make_sampler(const language::SamplingOptions& options) {
  try {
    return language::Sampler(options);
  } catch (const language::Error& error) {
    throw UsageError(error.what());
  }
}

} // namespace

Generator::Generator(const Invocation& invocation, const ReplyOptions& options, std::string_view ending)
    : invocation_(invocation), options_(options), ending_(ending),
      context_(TokenEntry::next_of(invocation.model).context), sampler_(make_sampler(options.sampling)),
      source_(invocation), codec_(source_.read_codec()) {
  if (options.sampling.temperature == 0 && (options.sampling.top_k != 0 || options.sampling.top_p != 1))
    invocation.note("--top-k and --top-p have no effect at --temperature 0");
  if (options.schema)
    constraint_.emplace(
        language::schema::compile_schema(io::read_file(*options.schema), options.schema->string()), codec_);
}

LanguageModel& Generator::model() { return model_ ? *model_ : model_.emplace(source_.open_session()); }

language::MarkedText Generator::reply(const Prompt& prompt) {
  std::string separator;
  const auto print = [&](std::optional<language::TokenId> token, std::string_view piece) {
    if (!options_.ids)
      invocation_.print(piece);
    else if (token)
      invocation_.print(std::exchange(separator, " ") + std::to_string(*token));
    return true;
  };
  Reply sampled = sample_reply(model(), codec_, sampler_, prompt, options_.max_tokens, print,
                               constraint_ ? &*constraint_ : nullptr);
  invocation_.print(ending_);
  if (sampled.ending == Ending::full_context)
    invocation_.note("stopped, as the context of " + std::to_string(context_) + " tokens is full");
  return std::move(sampled.text);
}

std::optional<std::string> Generator::misfit() const {
  if (!constraint_ || constraint_->is_complete()) return std::nullopt;
  return "the reply was cut off before its JSON was complete; allow more tokens, or bound the schema's "
         "lengths";
}

} // namespace fh::host
