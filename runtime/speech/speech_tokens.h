// The control tokens of a model of Whisper's kind, as its generation_config.json gives them.
#pragma once

#include "runtime/text/codec.h"

#include <map>

namespace fh::speech {

using language::TokenId;

struct SpeechTokens {
  /// Throws if a token is missing, or is not below `vocabulary`.
  static SpeechTokens read(const language::FileLookup& files, const std::string& origin, int64_t vocabulary);

  /// Timestamps are the last tokens, and lie this far apart.
  static constexpr int64_t timestamps_in_second = 50;

  TokenId no_speech() const { return no_timestamps - 1; }
  TokenId first_timestamp() const { return no_timestamps + 1; }
  bool is_timestamp(TokenId token) const { return token > no_timestamps; }

  TokenId start = 0;
  TokenId end = 0; ///< Its id is above those of text, and below all other control tokens.
  TokenId no_timestamps = 0;
  /// The keys are codes such as "en", and "transcribe" and "translate". A model of English alone has neither.
  std::map<std::string, TokenId> languages;
  std::map<std::string, TokenId> tasks;
  std::vector<TokenId> suppressed;
  std::vector<TokenId> suppressed_at_start;
  int64_t max_first_timestamp = timestamps_in_second;
};

} // namespace fh::speech
