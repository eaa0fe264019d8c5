#include "runtime/speech/sound_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include <dlfcn.h>

namespace fh::speech {
namespace fs = std::filesystem;

// The two structures and the functions below are those of libsndfile's stable interface.
struct SoundFile::Info {
  int64_t frames;
  int rate;
  int channels;
  int format;
  int sections;
  int is_seekable;
};

namespace {

struct Chunk {
  std::array<char, 64> name;
  unsigned name_length;
  unsigned length;
  void* data;
};

constexpr int mode_for_reading = 0x10;
constexpr int container_bits = 0x0FFF0000;
constexpr int mpeg_container = 0x230000;
/// A writer to a pipe cannot know the length, and states the greatest or nearly that.
constexpr unsigned least_unknown_length = 0x7FFF0000;
constexpr int64_t frames_in_block = 4096;

class Sndfile {
  void* library_ = dlopen("libsndfile.so.1", RTLD_NOW);

  template <class Function>
  Function* find(const char* name) const {
    void* address = library_ != nullptr ? dlsym(library_, name) : nullptr;
    if (address == nullptr)
      throw std::runtime_error("sound is read by libsndfile 1.1 or later, which is not installed; Debian's "
                               "package is libsndfile1");
    return reinterpret_cast<Function*>(address);
  }

public:
  static const Sndfile& loaded() {
    static const Sndfile library;
    return library;
  }

  void* (*open)(const char*, int, void*) = find<void*(const char*, int, void*)>("sf_open");
  int (*close)(void*) = find<int(void*)>("sf_close");
  int (*error)(void*) = find<int(void*)>("sf_error");
  const char* (*error_text)(void*) = find<const char*(void*)>("sf_strerror");
  int64_t (*read)(void*, float*, int64_t) = find<int64_t(void*, float*, int64_t)>("sf_readf_float");
  void* (*find_chunk)(void*, const Chunk*) = find<void*(void*, const Chunk*)>("sf_get_chunk_iterator");
  int (*measure_chunk)(void*, Chunk*) = find<int(void*, Chunk*)>("sf_get_chunk_size");
};

} // namespace

SoundFile::SoundFile(fs::path path, Rates rates) : path_(std::move(path)) {
  if (!fs::is_regular_file(path_))
    refuse(fs::exists(path_) ? "it is not a regular file" : "there is no such file");
  if (fs::is_empty(path_)) {
    rate_ = std::clamp(rate_, rates.min, rates.max);
    return;
  }
  const Info info = open();
  if (rate_ < rates.min || rate_ > rates.max)
    refuse("its rate of " + std::to_string(rate_) + " Hz is not from " + std::to_string(rates.min) + " to " +
           std::to_string(rates.max));
  const int64_t max_length = max_hours * 3600 * rate_;
  const auto refuse_length = [&] {
    refuse("it is longer than the limit of " + std::to_string(max_hours) + " hours");
  };
  // A FLAC stream may not state its length, and that of an MP3 may be a guess.
  const bool states_length = info.frames != INT64_MAX;
  if (states_length && info.frames > max_length) refuse_length();
  refuse_if_cut_short();

  for (std::span<const float> frames; !(frames = read_frames(frames_in_block)).empty();) {
    // Samples should lie within -1..1, but only those past this bound make a spectrogram overflow.
    if (!std::ranges::all_of(frames, [](float sample) { return std::abs(sample) < 1e10F; }))
      refuse("it is damaged: a sample is NaN or far out of range");
    length_ += std::ssize(frames) / channels_;
    if (length_ > max_length) refuse_length();
  }
  if (states_length && length_ < info.frames && (info.format & container_bits) != mpeg_container)
    refuse("it is cut short, with " + std::to_string(length_) + " of its " + std::to_string(info.frames) +
           " samples");
  open();
}

void SoundFile::refuse(const std::string& reason) const {
  throw std::runtime_error(path_.string() + ": " + reason);
}

SoundFile::Info SoundFile::open() {
  const Sndfile& library = Sndfile::loaded();
  Info info{};
  // The library would take the name "-" for stdin.
  void* handle = library.open(fs::absolute(path_).c_str(), mode_for_reading, &info);
  if (handle == nullptr) {
    // The library's codes for its errors change between versions, so the text has to tell.
    const std::string reason = library.error_text(nullptr);
    refuse(reason.starts_with("Too many channels") ? "it has more than the limit of 1024 channels"
                                                   : "it is damaged, or not WAV, FLAC or MP3: " + reason);
  }
  handle_.reset(handle, library.close);
  rate_ = info.rate;
  channels_ = info.channels;
  return info;
}

/// The library takes a WAV file to end where its bytes do, whatever length it states.
void SoundFile::refuse_if_cut_short() const {
  const Sndfile& library = Sndfile::loaded();
  Chunk samples{{'d', 'a', 't', 'a'}, 4, 0, nullptr};
  void* found = library.find_chunk(handle_.get(), &samples);
  if (found != nullptr && library.measure_chunk(found, &samples) == 0 &&
      samples.length < least_unknown_length && samples.length > fs::file_size(path_))
    refuse("it is cut short, with " + std::to_string(fs::file_size(path_)) + " of over " +
           std::to_string(samples.length) + " bytes");
}

std::span<const float> SoundFile::read_frames(int64_t count) {
  if (!handle_) return {};
  const Sndfile& library = Sndfile::loaded();
  frames_.resize(count * channels_);
  const int64_t read = library.read(handle_.get(), frames_.data(), count);
  if (library.error(handle_.get()) != 0)
    refuse(std::string("it is damaged: ") + library.error_text(handle_.get()));
  return std::span(frames_).first(read * channels_);
}

void SoundFile::read(std::span<float> samples) {
  for (std::span<const float> frames;
       !samples.empty() &&
       !(frames = read_frames(std::min<int64_t>(std::ssize(samples), frames_in_block))).empty();)
    for (; !frames.empty(); frames = frames.subspan(channels_), samples = samples.subspan(1))
      samples[0] =
          std::accumulate(frames.begin(), frames.begin() + channels_, 0.0F) / static_cast<float>(channels_);
  std::ranges::fill(samples, 0.0F);
}

} // namespace fh::speech
