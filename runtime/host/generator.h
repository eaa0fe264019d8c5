// What `generate` and `chat` share.
#pragma once

#include "runtime/host/language_model.h"
#include "runtime/host/weight_source.h"

namespace fh::host {

/// Samples replies, and prints them as they grow.
class Generator {
public:
  /// Asked when the context is full, with the length of the reply so far. Gives a prompt that leaves room
  /// for that reply, if there is one.
  using Shorten = std::function<std::optional<Tokens>(int64_t reply_tokens)>;

  /// `ending` is printed after each reply.
  Generator(const Invocation& invocation, const ReplyOptions& options, std::string_view ending);

  const text::Codec& codec() const { return codec_; }
  int64_t context() const { return context_; }
  /// "WHAT takes N tokens, over the context of C ...", if that is so.
  std::optional<std::string> refusal(const std::string& what, const Tokens& tokens) const;

  /// Packs the weights if need be. `reply` does so too, but only once it has a prompt.
  LanguageModel& model();

  /// Returns the reply's text. `continues_text` is false where a reply opens a turn of its own.
  std::string reply(const Tokens& prompt, bool continues_text, const Shorten& shorten = {});

private:
  const Invocation& invocation_;
  const ReplyOptions& options_;
  std::string_view ending_;
  int64_t context_;
  text::Sampler sampler_;
  WeightSource source_;
  text::Codec codec_;
  std::optional<LanguageModel> model_;
};

} // namespace fh::host
