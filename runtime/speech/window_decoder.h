// Decodes the tokens for one window of speech, which the model's encoder has left in its state.
//
// With timestamps, each segment of text lies between two: <0.00> And so <2.40> <2.40> ask not <5.00> <end>.
// A last segment that the window cuts off has only its first.
#pragma once

#include "runtime/generate/language_model.h"
#include "runtime/speech/speech_tokens.h"

namespace fh::speech {

struct Hypothesis {
  host::Tokens tokens;    ///< The end token is left out.
  bool has_ended = false; ///< It is false if the context filled up first.
  double mean_log_probability = 0;
};

class WindowDecoder {
public:
  WindowDecoder(host::TokenConsumer consumer, SpeechTokens tokens)
      : model_(std::move(consumer)), tokens_(std::move(tokens)) {}

  struct Opening {
    double no_speech_probability;
    std::string language; ///< the code of the likeliest language
  };
  /// Feeds the start token, which must come first in each window.
  Opening open();

  /// `prompt` follows the start token. A reply that loops until the context is full is sampled again, at
  /// rising temperatures.
  Hypothesis decode(const host::Tokens& prompt, bool has_timestamps);

private:
  std::span<float> feed(int64_t past, host::TokenSpan tokens);
  Hypothesis sample(const host::Tokens& prompt, bool has_timestamps, double temperature);
  void keep_timestamps_in_order(host::TokenSpan so_far, std::span<float> logits) const;

  host::LanguageModel model_;
  SpeechTokens tokens_;
  std::vector<float> logits_;
};

} // namespace fh::speech
