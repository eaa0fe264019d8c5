#include "runtime/host/generator.h"

#include "runtime/text/stream_decoder.h"

namespace fh::host {
namespace {

text::Sampler make_sampler(const text::SamplingOptions& options) {
  try {
    return text::Sampler(options);
  } catch (const text::Error& error) {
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
}

std::optional<std::string> Generator::refusal(const std::string& what, const Tokens& tokens) const {
  if (std::ssize(tokens) <= context_) return std::nullopt;
  return what + " takes " + std::to_string(tokens.size()) + " tokens, over the context of " +
         std::to_string(context_) + "; shorten it, or rebuild with a larger --context";
}

LanguageModel& Generator::model() { return model_ ? *model_ : model_.emplace(source_.open_session()); }

std::string Generator::reply(const Tokens& prompt, bool continues_text, const Shorten& shorten) {
  text::StreamDecoder decoder(codec_.tokenizer(), {.continues_text = continues_text});
  Tokens reply;
  std::string text;

  // Gives nothing if the context is full for good.
  const auto next_logits = [&]() -> std::span<const float> {
    if (reply.empty()) return model().predict(prompt);
    if (model().room() > 0) return model().append({&reply.back(), 1});
    std::optional<Tokens> tokens = shorten ? shorten(std::ssize(reply)) : std::nullopt;
    if (!tokens) return {};
    tokens->insert(tokens->end(), reply.begin(), reply.end());
    return model().predict(*tokens);
  };

  bool filled_context = false;
  while (std::ssize(reply) < options_.max_tokens) {
    const std::span<const float> logits = next_logits();
    filled_context = logits.empty();
    if (filled_context) break;
    const text::TokenId token = sampler_.sample(logits);
    if (codec_.is_end_token(token)) break;
    const std::string piece = decoder.push(token);
    invocation_.print(options_.ids ? (reply.empty() ? "" : " ") + std::to_string(token) : piece);
    reply.push_back(token);
    text += piece;
  }

  const std::string rest = decoder.finish();
  if (!options_.ids) invocation_.print(rest);
  invocation_.print(ending_);
  if (filled_context)
    invocation_.note("stopped, as the context of " + std::to_string(context_) + " tokens is full");
  return text + rest;
}

} // namespace fh::host
