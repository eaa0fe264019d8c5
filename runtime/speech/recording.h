// A recording at the model's own rate. It is decoded and resampled a second at a time, as far as it is asked
// for, so its length does not matter to memory.
#pragma once

#include "runtime/session/session.h"
#include "runtime/speech/sound_file.h"

namespace fh::speech {

class Recording {
public:
  /// Throws if the model's entry `resample` does not keep to the protocol, or cannot take the file's rate.
  Recording(const std::filesystem::path& file, const fh_model& model);

  int64_t rate() const { return rate_; }
  int64_t length() const { return length_; }
  /// Gives `count` samples from `start` on, with zeros past the end. `start` must never go back, nor skip
  /// past what was given before.
  std::span<const float> samples(host::Session& session, int64_t start, int64_t count);

private:
  void append_second(host::Session& session);

  const fh_entry& entry_;
  const fh_size& rate_size_;
  SoundFile file_;
  host::Sizes sizes_;
  int64_t rate_ = 0;
  int64_t length_ = 0;
  std::vector<float> source_; ///< This holds one second of the file, between two margins.
  int64_t first_kept_ = 0;
  std::vector<float> kept_;
};

} // namespace fh::speech
