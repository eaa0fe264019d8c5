// Transcribes a recording of any length, a window at a time, by the protocol that docs/speech.md describes.
#pragma once

#include "runtime/speech/recording.h"
#include "runtime/speech/window_decoder.h"

namespace fh::speech {

struct Request {
  std::optional<std::string> language; ///< Without it, that of the first speech is taken.
  bool translates = false;
  /// Without this, a recording that fits one window is one segment.
  bool needs_timestamps = false;
};

struct Segment {
  double start; ///< Both times are in seconds.
  double end;
  host::Tokens tokens;
  std::string text;
};

class Transcriber {
public:
  /// Throws if the model does not keep to the protocol, or does not know what the request names.
  Transcriber(host::Session session, language::Tokenizer tokenizer, const SpeechTokens& tokens,
              Request request);

  /// Hands over each segment as soon as it is known, and gives the language, if there was any speech.
  std::optional<std::string> transcribe(Recording& recording,
                                        const std::function<void(const Segment&)>& take);

private:
  /// Gives nothing for a window without speech.
  std::optional<Hypothesis> hear(std::span<const float> samples, bool has_timestamps,
                                 std::optional<std::string>& language);

  std::shared_ptr<host::Session> session_;
  language::Tokenizer tokenizer_;
  SpeechTokens tokens_;
  Request request_;
  int64_t window_;
  WindowDecoder decoder_;
};

} // namespace fh::speech
