// Recordings in WAV, FLAC, MP3 and whatever else libsndfile reads. That library is under the LGPL, so it is
// loaded when a file is opened, and no program links it.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

namespace fh::speech {

inline constexpr int64_t max_hours = 24;

class SoundFile {
public:
  /// The rates in Hz that the caller can take.
  struct Rates {
    int64_t min;
    int64_t max;
  };

  /// Decodes the whole file once, so that one which is damaged or too long is refused before any work on it.
  /// A file of no bytes is a recording of no length.
  SoundFile(std::filesystem::path path, Rates rates);

  int64_t rate() const { return rate_; }
  /// Counts the samples of one channel.
  int64_t length() const { return length_; }
  /// Fills `samples` with the next ones, each the mean of its channels, and past the end with zeros.
  void read(std::span<float> samples);

private:
  struct Info;
  Info open();
  void refuse_if_cut_short() const;
  /// Gives the next frames, which are none at the end.
  std::span<const float> read_frames(int64_t count);
  [[noreturn]] void refuse(const std::string& reason) const;

  std::filesystem::path path_;
  std::shared_ptr<void> handle_;
  int64_t rate_ = 16'000;
  int64_t channels_ = 1;
  int64_t length_ = 0;
  std::vector<float> frames_;
};

} // namespace fh::speech
