// What `generate` and `chat` share.
#pragma once

#include "runtime/cli/weight_source.h"
#include "runtime/generate/reply.h"
#include "runtime/text/schema/constraint.h"

namespace fh::host {

/// Samples replies, and prints them as they grow.
class Generator {
public:
  /// `ending` is printed after each reply. `snapshots` of a recurrent state help only if a further reply
  /// follows.
  Generator(const Invocation& invocation, const ReplyOptions& options, std::string_view ending,
            int64_t snapshots);

  const language::Codec& codec() const { return codec_; }
  int64_t context() const { return context_; }

  /// Opens the model on first use, which may pack the weights. Calling it before `reply` moves that delay
  /// ahead of the first prompt.
  Scheduler& scheduler();

  /// Gives an encoder-decoder its source, and returns the prompt for its decoder. Call it before `scheduler`.
  Prompt encode_source(std::string_view text);

  /// Returns the reply's text.
  language::MarkedText reply(const Prompt& prompt);
  /// Says why the last reply does not fit --schema, or gives nothing if it does.
  std::optional<std::string> misfit() const;

private:
  const Invocation& invocation_;
  const ReplyOptions& options_;
  std::string_view ending_;
  int64_t snapshots_;
  int64_t context_;
  language::Sampler sampler_;
  WeightSource source_;
  language::Codec codec_;
  language::schema::LazyTokenTrie trie_;
  std::optional<language::schema::Constraint> constraint_;
  std::optional<Scheduler> scheduler_;
};

} // namespace fh::host
