// Sampling a reply, for the commands, the server and a text library alike.
#pragma once

#include "runtime/generate/scheduler.h"
#include "runtime/text/codec.h"
#include "runtime/text/log_probabilities.h"
#include "runtime/text/penalties.h"
#include "runtime/text/sampler.h"
#include "runtime/text/stop_strings.h"
#include "runtime/text/stream_decoder.h"
#include "runtime/text/token_guide.h"

#include <utility>

namespace fh::host {

struct Prompt {
  Tokens tokens;
  bool continues_text = false; ///< It is false where the reply opens a turn of its own.
  /// This is called when the context is full, with the length of the reply so far. It gives a shorter prompt
  /// that leaves room for that reply, if there is one.
  std::function<std::optional<Tokens>(int64_t reply_tokens)> shorten = {};
};

/// Gives the message "WHAT takes N tokens, over the context of C ...", or nothing if the tokens fit.
std::optional<std::string> overflow_of(const std::string& what, const Tokens& tokens, int64_t context);

/// Throws if there are no tokens, or too many.
Prompt checked_prompt(Tokens tokens, bool continues_text, int64_t context);

struct ReplyRules {
  int64_t max_tokens = INT64_MAX;
  std::vector<std::string> stops = {}; ///< The reply ends before the first of these.
  language::PenaltyOptions penalties = {};
  /// If it is set, each token comes with its log-probability, and with so many of the likeliest tokens.
  std::optional<int64_t> top_logprobs = {};
  bool ignores_end_tokens = false;
  bool speculates = true; ///< It changes only the speed; see speculation.h.
};

/// Throws if a rule is out of range.
void require_valid(const ReplyRules& rules);

enum class Ending : uint8_t { end_token, max_tokens, full_context, by_listener, stop_string };

class Reply : public Sequence {
public:
  /// The codec, the sampler and the guide must outlive it. The guide may be null.
  Reply(const language::Codec& codec, int64_t context, Prompt prompt, ReplyRules rules,
        language::Sampler& sampler, language::TokenGuide* guide = nullptr);

  /// A token, with the text that it releases. The last piece may have only text, which was held back until
  /// then.
  struct Piece {
    std::optional<language::TokenId> token;
    std::string text;
    std::optional<language::LogProbabilities> logprobs = {};
  };
  /// Gives the pieces that have come since the last call.
  std::vector<Piece> take_pieces() { return std::exchange(pieces_, {}); }

  int64_t prompt_length;
  /// A reply of no tokens has ended from the start, and needs no scheduler.
  std::optional<Ending> ending;
  /// The control tokens that the model sampled are in it, as markup. The pieces have no text for them.
  language::MarkedText text;
  int64_t length() const { return std::ssize(sampled_); }

  bool advance(const Logits& logits) override;
  int64_t needed_logits() const override;

private:
  std::optional<language::TokenId> choose(const Logits& logits);
  std::optional<Ending> take(language::TokenId token, const Logits& logits);
  bool make_room();
  void end(Ending reason);

  const language::Codec& codec_;
  int64_t context_;
  decltype(Prompt::shorten) shorten_;
  ReplyRules rules_;
  language::Sampler& sampler_;
  language::TokenGuide* guide_;
  language::Penalties penalties_;
  language::StreamDecoder decoder_;
  language::StopStrings stops_;
  Tokens sampled_;
  std::vector<Piece> pieces_;
};

/// Runs a reply to its end, and hands over each piece as it comes. Throws the reply's failure.
void stream_reply(Scheduler& scheduler, Reply& reply,
                  const std::function<void(const Reply::Piece&)>& listener);

} // namespace fh::host
